"""The public Python names and the command's flags, as JSON values."""

import dataclasses
import inspect

import typer

import qprune
from qprune.cli.main import app


def python_names():
    """Each public name. A class has its public bases, its attributes and its methods."""
    public = {name: getattr(qprune, name) for name in qprune.__all__}
    return {
        name: _class(value, public) if inspect.isclass(value) else {"call": _signature(value)}
        for name, value in public.items()
    }


def _class(cls, public):
    def is_ours(value):
        return getattr(value, "__module__", "").startswith("qprune")

    own = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    own = {name for name in own if not name.startswith(("_", "model_", "set_"))}
    fields = set(getattr(cls, "model_fields", ()))
    if dataclasses.is_dataclass(cls):
        fields = {field.name for field in dataclasses.fields(cls)}
    builtins = {"Exception": Exception, "ValueError": ValueError}
    described = {
        "bases": sorted(
            name for name, base in (public | builtins).items() if base in cls.__mro__[1:]
        ),
        "attributes": sorted(own | fields | ({"__enter__", "__exit__"} & set(dir(cls)))),
        "methods": {
            name: _signature(getattr(cls, name))
            for name in sorted(own - fields)
            if inspect.isroutine(getattr(cls, name)) and callable(getattr(cls, name))
        },
    }
    if is_ours(cls.__init__):
        described["methods"]["__init__"] = _signature(cls.__init__)
    return described


def _signature(function):
    return [
        {"name": p.name, "kind": p.kind.name}
        | ({} if p.default is p.empty else {"default": repr(p.default)})
        for p in inspect.signature(function).parameters.values()
    ]


def command_flags():
    """For `qprune` and each of its commands: the flags, and the arguments by position."""
    group = typer.main.get_command(app)
    return {name: _flags(command) for name, command in {"qprune": group, **group.commands}.items()}


def _flags(command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    flags = {
        f"argument {position}": {"required": p.required, "repeats": p.nargs == -1}
        for position, p in enumerate(arguments, 1)
    }
    for p in command.params:
        if p.param_type_name == "option":
            described = {"required": p.required, "repeats": p.multiple, "switch": p.is_flag}
            flags |= dict.fromkeys([*p.opts, *p.secondary_opts], described)
    return flags
