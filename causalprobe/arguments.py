"""Refusing an argument of the wrong type, by its annotation."""

import functools
import inspect
import os
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping, MappingView, Set
from pathlib import Path
from typing import Any, TypeVar, cast, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from causalprobe.errors import InputError

Checked = TypeVar("Checked", bound=Callable[..., Any])


@functools.cache
def _adapter(hint: Any) -> TypeAdapter:
    # In a tuple, because pydantic takes no config for a bare dataclass.
    return TypeAdapter(tuple[hint], config=ConfigDict(arbitrary_types_allowed=True))


def _plain(value: Any) -> Any:
    """The built-in value that this one serves as: an int for NumPy's, a tuple for an array."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Iterator):
        return ()  # to look at it is to use it up
    if isinstance(value, list | tuple | range | Set | MappingView):
        return tuple(map(_plain, cast(list, value)))
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return Path(value) if isinstance(value, os.PathLike) else value


def _fits(value: Any, hint: Any) -> bool:
    try:
        # Only a number may be read as another type: 1 as True, but not "3" as 3.
        _adapter(hint).validate_python((value,), strict=not isinstance(value, int))
    except ValidationError:
        return False
    return True


def _checked(name: str, value: Any, parameter: inspect.Parameter) -> Any:
    """The value as given, and never pydantic's copy, since a run's identity hashes reprs."""
    hint = parameter.annotation
    if getattr(value, "shape", None) == ():  # JSON cannot hold NumPy's scalars
        value = value.item()
    # None stands for a default that is empty or false.
    if value is parameter.default or (value is None and parameter.default in ((), False)):
        return value
    is_mapping = get_origin(hint) in (dict, Mapping) and hasattr(value, "items")  # as a Series is
    if not _fits(value, hint) and not _fits(_plain(dict(value) if is_mapping else value), hint):
        wanted = re.sub(r"\w+\.", "", inspect.formatannotation(hint))  # without modules' names
        shown = f" {reprlib.repr(value)}" if isinstance(value, str | float | list | tuple) else ""
        raise InputError(f"{name} must be {wanted}, not {type(value).__name__}{shown}.")
    return int(value) if isinstance(value, float) and hint in (int, int | None) else value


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
            hint = parameter.annotation
            if is_single and hint is not parameter.empty and not isinstance(hint, str):
                call.arguments[name] = _checked(name, value, parameter)
        return target(*call.args, **call.kwargs)

    return cast(Checked, checking)
