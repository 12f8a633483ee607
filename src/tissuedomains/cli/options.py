"""Command-line options for the settings, built from their declarations."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field
from typing import Annotated, Any, TypeVar, get_args, get_origin

import typer

from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import OPTIONS, PRESETS, choices

Command = TypeVar("Command", bound=Callable[..., None])
FLAGS = {
    "n_neighbours": "--neighbours",
    "n_genes": "--genes",
    "n_starts": "--starts",
    "weights": "--weight",
}


def with_settings(command: Command) -> Command:
    """Replace the command's `**settings` with one option for each setting."""
    signature = inspect.signature(command)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    added = [_parameter(entry) for entry in OPTIONS.values()]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    return command


def _parameter(entry: Field[Any]) -> inspect.Parameter:
    kind: Any
    if allowed := choices(entry.type):
        kind, metavar = str, "|".join(allowed) if len(allowed) < 5 else "NAME"
    elif get_origin(entry.type) is Mapping:
        kind, metavar = list[str], "NAME=X"
    elif get_origin(entry.type) is tuple:
        kind, metavar = str, "A,B"
    else:
        kind, metavar = (int, "N") if int in (entry.type, *get_args(entry.type)) else (float, "X")
    default, paper = (getattr(preset, entry.name) for preset in PRESETS.values())
    option = typer.Option(
        FLAGS.get(entry.name, "--" + entry.name.replace("_", "-")),
        help=entry.metadata["help"]
        + (f" One of {', '.join(allowed)}." if metavar == "NAME" else ""),
        metavar=metavar,
        rich_help_panel=entry.metadata["group"],
        show_default=default not in (None, (), {})
        and f"{default}" + f"; paper: {paper}" * (paper != default),
    )
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(
        entry.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def parse_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    parsed = dict(values)
    for name, value in values.items():
        if value is not None and get_origin(OPTIONS[name].type) is Mapping:
            flag = FLAGS.get(name, "--" + name.replace("_", "-"))
            pairs = named_values((pair for item in value for pair in item.split(",")), flag)
            try:
                parsed[name] = {modality: float(number) for modality, number in pairs.items()}
            except ValueError as error:
                raise InputError(f"{flag} takes NAME=NUMBER, such as image=1 ({error}).") from None
    return parsed


def named_values(items: Iterable[str], flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(f"{flag} takes NAME=VALUE, not {item!r}.")
        if name.lower() in pairs:
            raise InputError(f"{flag} names {name!r} twice. Give each name once.")
        pairs[name.lower()] = value
    return pairs
