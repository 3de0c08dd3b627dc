"""The values of an MMEngine-style Python config, read from its syntax tree. Nothing in it is ever run."""

from __future__ import annotations

import ast
import copy
import operator
from pathlib import Path
from typing import Any

from voxcli.errors import DataError
from voxcli.settings.config import bounded, merged, read_text, spend, spend_on
from voxcli.settings.defaults import GIVE_FLAGS, Unknown

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_LONGEST = 10_000  # the longest list or string that an expression may build


class Imported(str):
    """The name of an imported class. Its module tells a fork's class from the framework's of that name."""

    module = ""


class _Unreadable(Exception):
    """The syntax is outside the subset that is evaluated here."""


_FAILURES = (_Unreadable, ArithmeticError, LookupError, TypeError, ValueError)


def load(path: Path, including: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The config's variables, merged over its bases. Tuples become lists, and unreadable values `Unknown`."""
    with bounded(path):
        return _load(path, including, {})


def _load(path: Path, including: tuple[Path, ...], loaded: dict[Path, dict[str, Any]]) -> dict[str, Any]:
    """Load one config file. `loaded` caches files, so that a shared base is read only once."""
    if path.resolve() not in loaded:
        try:
            tree = ast.parse(read_text(path, including))
        except SyntaxError as error:
            raise DataError(
                f"{path}: line {error.lineno} is not valid Python ({error.msg}); correct it"
            ) from error
        except MemoryError:  # how the parser reports deep nesting
            raise DataError(f"{path}: is nested too deeply; {GIVE_FLAGS}") from None
        reader = _Reader(path, including, loaded)
        for statement in tree.body:
            reader.take(statement)
        loaded[path.resolve()] = merged(reader.names.pop("_base_"), reader.names)
    return copy.deepcopy(spend_on(loaded[path.resolve()]))


class _Reader:
    def __init__(self, path: Path, including: tuple[Path, ...], loaded: dict[Path, dict[str, Any]]) -> None:
        self.path, self.including, self.loaded = path, (*including, path), loaded
        self.names: dict[str, Any] = {"_base_": {}}

    def take(self, statement: ast.stmt) -> None:
        try:
            self._apply(statement)
        except DataError:
            raise
        except _FAILURES:
            self._forget_what_it_may_change(statement)

    def _apply(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(id="_base_")], value=value):
                self._inherit(self._value(value))
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, self._value(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self._value(value))
            case ast.Expr(ast.Call(func=ast.Attribute(value=owner, attr="update" | "merge")) as call):
                mapping = self._value(owner)
                if not isinstance(mapping, dict):
                    raise _Unreadable
                mapping.update(merged(mapping, self._mapping(call)))
            case ast.With(items=[ast.withitem(ast.Call(func=ast.Name(id="read_base")))], body=body):
                for line in body:
                    self._import_base(line)
            case ast.ImportFrom(module=module, names=names, level=level):
                for name in names:  # an imported class stands for its name, as in older configs
                    imported = self.names[name.asname or name.name] = Imported(name.name)
                    imported.module = "." * level + (module or "")
            case ast.Import() | ast.Expr(ast.Constant()):
                pass
            case _:
                raise _Unreadable

    def _inherit(self, bases: Any) -> None:
        for base in [bases] if isinstance(bases, (str, Unknown)) else bases:
            if not isinstance(base, str):
                raise DataError(f"{self.path}: its _base_ is not a plain path; {GIVE_FLAGS}")
            self.names["_base_"].update(_load(self.path.parent / base, self.including, self.loaded))

    def _import_base(self, line: ast.stmt) -> None:
        if not isinstance(line, ast.ImportFrom) or not line.level or line.module is None:
            raise DataError(f"{self.path}: line {line.lineno} takes its base from a package; {GIVE_FLAGS}")
        folder = self.path.absolute().parents[line.level - 1]
        base = _load(folder / f"{line.module.replace('.', '/')}.py", self.including, self.loaded)
        for name in line.names:
            self.names.update(base if name.name == "*" else {name.asname or name.name: base[name.name]})

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(id=name):
                self.names[name] = value
            case ast.Attribute(value=owner, attr=key):
                self._value(owner)[key] = value
            case ast.Subscript(value=owner, slice=key):
                self._value(owner)[self._known(key)] = value
            case ast.Tuple(elts=targets) if isinstance(value, list):
                for part, item in zip(targets, value, strict=True):
                    self._assign(part, item)
            case _:
                raise _Unreadable

    def _forget_what_it_may_change(self, statement: ast.stmt) -> None:
        """Mark whatever an unreadable statement may change as `Unknown`: a stale value gives wrong voxels."""
        touched: list[ast.AST] = []
        for node in ast.walk(statement):
            if isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
                touched.append(node)
            elif isinstance(node, ast.Call) and not (
                isinstance(node.func, ast.Name) and node.func.id in ("print", "dict")
            ):
                touched += [*node.args, *([node.func.value] if isinstance(node.func, ast.Attribute) else [])]
        for node in touched:
            if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
                self._forget(node, self._unknown(statement))

    def _forget(self, node: ast.expr, unknown: Unknown) -> None:
        value = self._value(node)
        spend(len(value) if isinstance(value, list | dict) else 0)
        if isinstance(value, list):  # other variables may share it
            value[:] = [unknown] * max(1, len(value))
        elif isinstance(value, dict):
            value.update(dict.fromkeys(value, unknown))
        if isinstance(node, ast.Name) and node.id == "_base_":
            return
        try:
            self._assign(node, unknown)
        except _FAILURES:
            if isinstance(node, (ast.Attribute, ast.Subscript)):
                self._forget(node.value, unknown)

    def _unknown(self, node: ast.stmt | ast.expr) -> Unknown:
        return Unknown(f"line {node.lineno} of {self.path.name} would have to be run, and configs never are")

    def _value(self, node: ast.expr) -> Any:
        try:
            value = self._evaluate(node)
        except _FAILURES:
            value = self._unknown(node)
        named = isinstance(node, ast.Name | ast.Attribute | ast.Constant)
        spend(1 if named or not isinstance(value, list | dict | str) else 1 + len(value))
        return value

    def _known(self, node: ast.expr) -> Any:
        if isinstance(value := self._value(node), Unknown):
            raise _Unreadable
        return value

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self.names[name]
            case ast.Set(elts=[ast.Set(elts=[inner])]):  # {{_base_.name}}
                return copy.deepcopy(spend_on(self._value(inner)))
            case ast.Attribute(value=owner, attr=key):
                return self._known(owner)[key]
            case ast.Subscript(value=owner, slice=key):
                return self._known(owner)[self._known(key)]
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(*(part and self._known(part) for part in (lower, upper, step)))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._list(items)
            case ast.Dict(keys=keys, values=values):
                return self._pairs([key and self._known(key) for key in keys], values)
            case ast.Call(func=ast.Name(id="dict")):
                return self._mapping(node)
            case ast.Call(func=ast.Name(id="list" | "tuple"), args=[argument]):
                return list(self._known(argument))
            case ast.Call(func=ast.Name(id="range"), args=arguments):
                return list(_bounded(range(*map(self._known, arguments))))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._known(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return _calculate(op, self._known(left), self._known(right))
        raise _Unreadable

    def _list(self, items: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for item in items:
            values += (
                _bounded(self._known(item.value)) if isinstance(item, ast.Starred) else [self._value(item)]
            )
        return values

    def _pairs(self, keys: list[Any], values: list[ast.expr]) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        for key, value in zip(keys, values, strict=True):
            mapping.update(_bounded(self._known(value)) if key is None else {key: self._value(value)})
        return mapping

    def _mapping(self, call: ast.Call) -> dict[Any, Any]:
        keys = [*(None for _ in call.args), *(keyword.arg for keyword in call.keywords)]
        return self._pairs(keys, [*call.args, *(keyword.value for keyword in call.keywords)])


def _bounded(values: Any) -> Any:
    if len(values) > _LONGEST:
        raise _Unreadable
    spend(len(values))
    return values


def _calculate(op: ast.operator, left: Any, right: Any) -> Any:
    largest = _LONGEST if {list, str, Imported} & {type(left), type(right)} else 1e18
    for operand in (left, right):
        if isinstance(operand, (list, str)):
            _bounded(operand)
        elif abs(operand) > largest:
            raise _Unreadable
    if isinstance(op, ast.Pow) and not (left >= 0 and 0 <= right <= 64):
        raise _Unreadable
    for sequence, times in ((left, right), (right, left)) if isinstance(op, ast.Mult) else ():
        if isinstance(sequence, (list, str)) and len(sequence) * times > _LONGEST:
            raise _Unreadable
    return _OPERATORS[type(op)](left, right)
