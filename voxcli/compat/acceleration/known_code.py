"""Telling a framework's own functions from those that a fork or another version has changed."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from importlib import resources
from types import FunctionType
from typing import Any


def fingerprint(function: Any) -> str | None:
    """Of the source, whatever its comments, docstrings, annotations and layout. None if there is none."""
    if not isinstance(function, FunctionType):
        return None
    try:  # the code object leads past `functools.wraps` to a wrapper's own source
        tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
    except (OSError, SyntaxError):
        return None
    return hashlib.sha256(" ".join(_words(tree)).encode()).hexdigest()[:16]


def _words(node: Any) -> Iterator[str]:
    """Unlike `ast.dump`, the same in every version of Python, whose new fields are empty."""
    if isinstance(node, list):
        for item in node:
            yield from _words(item)
    elif isinstance(node, ast.Constant):
        yield repr(node.value)
    elif not isinstance(node, ast.AST):
        yield repr(node)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        yield type(node).__name__
        for name, value in ast.iter_fields(node):
            if value not in (None, []) and name not in ("annotation", "returns"):
                yield from (name, *_words(value), ";")


@functools.cache
def _proved() -> frozenset[str]:
    lines = resources.files(__package__).joinpath("known_code.txt").read_text("utf-8").splitlines()
    return frozenset(line.split()[0] for line in lines if not line.startswith("#"))


def is_known(function: Any) -> bool:
    return fingerprint(function) in _proved()
