"""Rules of the package's layout that import-linter cannot check."""

import ast
from collections import Counter

from support import ROOT

MODULES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "voxcli").rglob("*.py")}


def test_no_two_classes_share_a_name():
    nodes = [node for tree in MODULES.values() for node in ast.walk(tree)]
    uses = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert uses["Cloud"] == 1
    assert [name for name, count in uses.items() if count > 1] == []


def test_an_init_file_defines_no_function_or_class():
    defined = [
        f"{path}: {node.name}"
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if path.name == "__init__.py" and isinstance(node, ast.FunctionDef | ast.ClassDef)
    ]
    assert defined == []
