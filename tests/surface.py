"""The public surface as plain data. To record a release's: python tests/surface.py > FILE."""

import dataclasses
import inspect
import json
import sys
from importlib.util import find_spec

import typer

import causalprobe as cp
from causalprobe.cli import app


def _arguments(function):
    """Each argument's position (None if it needs its keyword) and default."""
    return {
        name: {
            "position": None if argument.kind == argument.KEYWORD_ONLY else position,
            "default": "required" if argument.default is argument.empty else repr(argument.default),
        }
        for position, (name, argument) in enumerate(inspect.signature(function).parameters.items())
        if not name.startswith("_")
    }


def _members(kind):
    members = {field.name: {} for field in dataclasses.fields(kind)}
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        members[name] = _arguments(member) if inspect.isfunction(member) else {}
    return {name: entry for name, entry in members.items() if not name.startswith("_")}


def describe(name):
    thing = getattr(cp, name)
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return {"arguments": {}, "members": {base.__name__: {} for base in thing.__mro__}}
    members = _members(thing) if dataclasses.is_dataclass(thing) else {}
    return {"arguments": _arguments(thing), "members": members}


def importable(name):
    """Without torch, only the analysis half of the surface can be looked at."""
    try:
        getattr(cp, name)
    except ModuleNotFoundError:
        if find_spec("torch"):
            raise
        return False
    return True


def _default(option):
    """A flag that has become repeatable has the same default in a list of one."""
    if option.required:
        return "required"
    is_listed = option.multiple and option.default and len(option.default) == 1
    return str(option.default[0] if is_listed else option.default)


def commands(command=None, path="causalprobe"):
    command = command or typer.main.get_command(app)
    flags = {
        flag if flag.startswith("-") else f"argument {command.params.index(option)}": {
            "default": _default(option),
            "takes a value": not getattr(option, "is_flag", False),
        }
        for option in command.params
        for flag in (*option.opts, *option.secondary_opts)
    }
    found = {path: flags}
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= commands(subcommand, f"{path} {name}")
    return found


if __name__ == "__main__":
    surface = {"names": {name: describe(name) for name in cp.__all__}, "commands": commands()}
    json.dump(surface, sys.stdout, sort_keys=True, separators=(",", ":"))
