"""MkDocs' hooks: they add the pages at the repository's root, and fill in the option reference.

The Markdown links files as they lie in the repository, so that it reads well on a forge.
"""

import posixpath
import re
import runpy
import sys
from pathlib import Path

from mkdocs.structure.files import File

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
ROOT_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "LICENSE": "licence.md",
}
SOURCES = {page: source for source, page in ROOT_PAGES.items()}


def on_files(files, config):
    for source, page in ROOT_PAGES.items():
        files.append(File.generated(config, page, content=(ROOT / source).read_text(encoding="utf-8")))
    return files


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    folder = posixpath.dirname(SOURCES.get(uri, f"docs/{uri}"))

    def in_site(link):
        target = posixpath.normpath(posixpath.join(folder, link[0]))
        target = ROOT_PAGES.get(target, target.removeprefix("docs/"))
        return posixpath.relpath(target, posixpath.dirname(uri) or ".")

    markdown = re.sub(r"(?<=\]\()(?!https?:)[^)#]+", in_site, markdown)
    markdown = re.sub(r"^This page is generated .*\n", "", markdown, flags=re.MULTILINE)  # for a forge
    if uri == "reference/options.md":
        sys.path.insert(0, str(ROOT))  # this checkout, and not an installed voxcli
        markdown += "\n" + runpy.run_path(str(HERE / "option_reference.py"))["markdown"]()
    return markdown
