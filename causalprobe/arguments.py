"""Refusing an argument of the wrong type, by its annotation."""

import functools
import inspect
import numbers
import os
import reprlib
import types
import typing
from collections import abc
from pathlib import Path
from typing import Any, TypeVar

from causalprobe.errors import InputError

Checked = TypeVar("Checked", bound=abc.Callable[..., Any])
_UNIONS = (typing.Union, types.UnionType)
_SERIES = (list, tuple, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable)
_MAPPINGS = (dict, abc.Mapping)
_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    os.PathLike: "a path",
    types.NoneType: "None",
    abc.Callable: "a function",
} | dict.fromkeys(_MAPPINGS, "a dict")


def _fits(value: Any, hint: Any) -> bool:
    """Whether `value` can serve as `hint`: a NumPy integer as an int, an array as a tuple."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in _UNIONS:
        return any(_fits(value, part) for part in parts)
    if kind in (bool, int, float):
        number = value.item() if getattr(value, "ndim", None) == 0 else value
        if not isinstance(number, numbers.Real):
            return False
        return kind is float or (number % 1 == 0 if kind is int else number in (0, 1))
    if kind is Path:
        return isinstance(value, str | os.PathLike)
    if kind in _MAPPINGS:
        return callable(getattr(value, "items", None)) and all(
            all(map(_fits, pair, parts)) for pair in value.items()
        )
    if kind in _SERIES:
        if isinstance(value, str | bytes) or not isinstance(value, abc.Iterable):
            return False
        if isinstance(value, abc.Iterator) or not parts:  # to look at an iterator is to use it up
            return True
        if kind is tuple and ... not in parts:
            members = list(value)
            return len(members) == len(parts) and all(map(_fits, members, parts))
        return all(_fits(member, parts[0]) for member in value)
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)


def _describe(hint: Any) -> str:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in _UNIONS:
        return " or ".join(dict.fromkeys(map(_describe, parts)))
    if kind in _SERIES and parts:
        size = f" of {len(parts)}" if kind is tuple and ... not in parts else ""
        return f"a list{size} (each {_describe(parts[0])})"
    return _WORDS.get(kind) or f"{'an' if kind.__name__[0] in 'AEIO' else 'a'} {kind.__name__}"


def _checked(name: str, value: Any, parameter: inspect.Parameter) -> Any:
    hint = parameter.annotation
    # None has always stood for a default that is empty or false.
    if value is parameter.default or (value is None and parameter.default in ((), False)):
        return value
    if not _fits(value, hint):
        raise InputError(
            f"{name} must be {_describe(hint)}, not {type(value).__name__}{_quoted(value)}."
        )
    return int(value) if isinstance(value, float) and hint in (int, int | None) else value


def _quoted(value: Any) -> str:
    return f" {reprlib.repr(value)}" if isinstance(value, str | float | list | tuple) else ""


def checks_types(target: Checked) -> Checked:
    """Make a function, or a class's constructor, raise InputError for an argument's wrong type.

    It goes above `@dataclass`. An annotation that is written as a string is not checked.
    """
    if isinstance(target, type):
        target.__init__ = checks_types(target.__init__)  # type: ignore[misc]
        return target
    signature = inspect.signature(target)

    @functools.wraps(target)
    def checking(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        for name, value in call.arguments.items():
            parameter = signature.parameters[name]
            is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if is_single and parameter.annotation is not parameter.empty:
                call.arguments[name] = _checked(name, value, parameter)
        return target(*call.args, **call.kwargs)

    return typing.cast(Checked, checking)
