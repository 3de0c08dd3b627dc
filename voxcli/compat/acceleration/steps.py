"""Running a framework's own method over faster helpers, for one object and with no change to any module."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from voxcli.compat.acceleration import known_code
from voxcli.compat.acceleration.tall_arrays import as_plain, as_tall

REPLACED, NOTHING_FASTER = "replaced", "left alone: voxcli has nothing faster"


class StepRecipe(NamedTuple):
    """How one method gets faster. A name is `self` or one of its module's globals, or a member of one."""

    method: str
    relies_on: Sequence[str] = ()  # the names of the other functions that must be unchanged
    helpers: Mapping[str, Callable[..., Any]] = {}  # by name; each gets the original as its first argument
    tall: bool = True  # its arrays of points become `TallArray`s while it runs
    # Tries compiled code, which has no source to look at. It gets the module's globals.
    trial: Callable[[dict[str, Any]], bool] | None = None
    prepare: Callable[[Any, Any], Any] | None = (
        None  # from the owner and the first argument, another argument
    )


def function_of(owner: Any, name: str) -> Any:
    found = inspect.getattr_static(owner, name, None)
    return found.__func__ if isinstance(found, staticmethod) else found


def named(names: Mapping[str, Any], path: str) -> Any:
    first, *rest = path.split(".")
    return functools.reduce(lambda inner, name: getattr(inner, name, None), rest, names.get(first))


def _obstacle(owner: Any, recipe: StepRecipe) -> str | None:
    """Why the method must be left alone, if it must."""
    function = function_of(owner, recipe.method)
    names = {**getattr(function, "__globals__", {}), "self": owner}
    for name, one in [(recipe.method, function), *((path, named(names, path)) for path in recipe.relies_on)]:
        if not known_code.is_known(one):
            return f"left alone: {name} is not the code that voxcli was proved against"
    if recipe.trial and not recipe.trial(names):
        return "left alone: a trial of the compiled code beneath it could not run, or gave other results"
    return None


def replace_method(
    owner: Any, recipe: StepRecipe, install: Callable[[FasterMethod], None] | None = None
) -> str:
    """Returns the outcome. `install` is for a method that its callers do not look up on its owner."""
    if cause := _obstacle(owner, recipe):
        return cause
    if install is None:
        setattr(owner, recipe.method, FasterMethod(owner, recipe))
    else:
        install(FasterMethod(owner, recipe))
    return REPLACED


class FasterMethod:
    """Called like the bound method. It pickles with its owner, and so reaches spawned workers."""

    def __init__(self, owner: Any, recipe: StepRecipe) -> None:
        self._owner, self._recipe = owner, recipe

    def __getstate__(self) -> dict[str, Any]:
        return {"_owner": self._owner, "_recipe": self._recipe}

    @functools.cached_property
    def _method(self) -> Callable[..., Any]:
        original = inspect.getattr_static(type(self._owner), self._recipe.method)
        function = function_of(type(self._owner), self._recipe.method)
        if not known_code.is_known(function):  # the class has been patched since
            return original.__get__(self._owner)
        names = dict(function.__globals__)
        for path, helper in self._recipe.helpers.items():
            first, *rest = path.split(".")
            faster = functools.partial(helper, named(function.__globals__, path))
            names[first] = _overlaid(names[first], rest, faster)
        copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
        return copy if isinstance(original, staticmethod) else functools.partial(copy, self._owner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._recipe.prepare:
            arguments = (self._recipe.prepare(self._owner, arguments[0]), *arguments[1:])
        if not self._recipe.tall:
            return self._method(*arguments, **keywords)
        try:
            return as_plain(self._method(*map(as_tall, arguments), **as_tall(keywords)))
        finally:
            as_plain([*arguments, keywords])  # a dict was changed in place


class _Overlay:
    """A module with one member exchanged."""

    def __init__(self, module: Any, name: str, member: Any) -> None:
        vars(self).update({"_module": module, name: member})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _overlaid(outer: Any, path: Sequence[str], member: Any) -> Any:
    return _Overlay(outer, path[0], _overlaid(getattr(outer, path[0]), path[1:], member)) if path else member
