"""Showing a page in a Jupyter notebook."""

from __future__ import annotations

import base64
import html
import sys
import zlib

# The frame keeps drawings apart, and with its sandbox, away from the notebook. It holds the page deflated,
# which takes three.js to a third of its size and leaves nothing to escape.
_FRAME = """<iframe title="voxcli" sandbox="allow-scripts" style="width: 100%; height: 560px; border: 0"
srcdoc="<script>
const bytes = Uint8Array.from(atob('{page}'), (letter) => letter.charCodeAt(0));
new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'))).text()
  .then((page) => {{ document.open(); document.write(page); document.close(); }});
</script>"></iframe>
<div class="tex2jax_ignore mathjax_ignore" style="font-size: smaller; opacity: 0.7">{summary}</div>"""


def is_in_notebook() -> bool:
    """IPython in a terminal has no kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def show_inline(page: bytes, summary: str) -> None:
    """The summary is what remains where a notebook's scripts do not run."""
    frame = _FRAME.format(page=base64.b64encode(zlib.compress(page)).decode(), summary=html.escape(summary))
    sys.modules["IPython"].display.display({"text/html": frame, "text/plain": summary}, raw=True)
