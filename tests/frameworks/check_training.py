"""Holds `accelerate` to the frameworks' own samples: over many seeds, and in forked and spawned workers.

With --record, it first takes the checkouts' code as that which voxcli knows. Keep that only if all passes.
"""

import functools
import multiprocessing
import os
import pickle
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from frameworks import datasets, training

from voxcli.compat import accelerate
from voxcli.compat.acceleration import known_code, steps

DATA = Path(os.environ.get("VOXCLI_DATA", Path(__file__).parents[3] / "shared" / "data"))
SEEDS = int(os.environ.get("VOXCLI_SEEDS", "100"))


def contents(value):
    """Everything about a sample, in a form that `==` compares."""
    if isinstance(value, torch.Tensor):
        return "tensor", contents(value.numpy())
    if isinstance(value, np.ndarray | np.generic):
        return type(value).__name__, value.dtype.str, value.shape, value.flags.c_contiguous, value.tobytes()
    if isinstance(value, dict):
        return [(key, contents(member)) for key, member in value.items()]
    if isinstance(value, list | tuple | set):
        return list(map(contents, sorted(value) if isinstance(value, set) else value))
    if hasattr(value, "__dict__") and not isinstance(value, type) and not hasattr(value, "_value_"):
        return type(value).__name__, contents(vars(value))
    return repr(value)


def seeded(dataset, seed):
    for seeding in (random.seed, np.random.seed, torch.manual_seed):
        seeding(seed)
    return dataset[seed % len(dataset)]


def outcome(dataset, seed):
    """The sample, and the generators' next numbers."""
    return contents(seeded(dataset, seed)), random.random(), np.random.rand(), torch.rand(1).item()


def _in_worker(checkouts, root, pickled):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if "pcdet" not in sys.modules:
        training.install(checkouts, root)
    return [outcome(pickle.loads(one), 1) for one in pickled]


def _record(build):
    known = {}

    def is_known(function):
        known[known_code.fingerprint(function)] = f"{function.__module__}.{function.__qualname__}"
        return True

    real, known_code.is_known = known_code.is_known, is_known
    for name in training.CONFIGS:
        accelerate(build(name))
    known_code.is_known = real
    lines = [f"{key} {name}\n" for key, name in sorted(known.items(), key=lambda pair: pair[1])]
    heading = "# Fingerprints of the functions that scripts/check-frameworks has proved equal results for.\n"
    for folder in (
        Path(known_code.__file__).parent,
        Path(__file__).parents[2] / "voxcli/compat/acceleration",
    ):
        (folder / "known_code.txt").write_text(heading + "".join(lines))  # the install's, and the checkout's


def _faults(stock, faster):
    left = [
        text for text in faster.voxcli_steps.values() if text not in (steps.REPLACED, steps.NOTHING_FASTER)
    ]
    differing = [seed for seed in range(SEEDS) if outcome(stock, seed) != outcome(faster, seed)]
    return left + [f"differs with the seeds {differing}"] * bool(differing)


def main(*arguments):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    folders = [Path(one).resolve() for one in arguments if one != "--record"]
    checkouts, failed = dict(zip(("OpenPCDet", "mmdetection3d", "Pointcept"), folders, strict=False)), False
    names = [name for name, (checkout, _) in training.CONFIGS.items() if checkout in checkouts]
    with tempfile.TemporaryDirectory() as name:
        training.install(checkouts, root := Path(name))
        datasets.lay_out(DATA, root)
        build = functools.partial(training.build, checkouts=checkouts, data=DATA, root=root)
        if "--record" in arguments:
            _record(build)
        pickled, expected = [], []
        for name in names:
            stock, faster = build(name), accelerate(build(name))
            faults = _faults(stock, faster)
            replaced = sum(text == steps.REPLACED for text in faster.voxcli_steps.values())
            print(
                f"{name}: {replaced} steps replaced,",
                "; ".join(faults) or f"equal with {SEEDS} seeds",
                flush=True,
            )
            failed |= bool(faults) or not replaced
            pickled.append(pickle.dumps(accelerate(build(name))))
            expected.append(outcome(build(name), 1))
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                is_equal = pool.apply(_in_worker, (checkouts, root, pickled)) == expected
            print(f"in a worker made by {method}:", "equal" if is_equal else "DIFFERENT")
            failed |= not is_equal
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
