from pathlib import Path

import numpy as np
import pytest
from support import SAMPLES


@pytest.fixture
def make_scans(cli):
    """Writes a different part of the sample street under each name."""
    street = np.fromfile(SAMPLES / "street.bin", np.float32).reshape(-1, 4)

    def make(*names, step=40):
        for number, name in enumerate(names):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            street[number::step].tofile(name)

    return make
