"""Command-line options for the settings, built from their declarations."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import (
    FIELDS,
    MAIN,
    OPTIONS,
    PER_SECTION_SETTINGS,
    PRESETS,
    Column,
    choices,
)

FLAGS = {
    "n_neighbours": "--neighbours",
    "n_genes": "--genes",
    "n_starts": "--starts",
    "weights": "--weight",
    "n_factors": "--factors",
    "region_clustering": "--clustering",
}


class Grouped(TyperCommand):
    """Plain help in sections. Rich's panels take longer to draw than the rest takes to start."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else MAIN
            if record := parameter.get_help_record(ctx):
                groups.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(
                    record
                )
        for name, records in groups.items():
            with formatter.section(name):
                formatter.write_dl(records)


def with_settings[Command: Callable[..., None]](command: Command) -> Command:
    """Replace the command's `**settings` with one option for each of its settings."""
    signature = inspect.signature(command)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    added = [_parameter(command.__name__, entry) for entry in OPTIONS[command.__name__].values()]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    return command


def flag(name: str) -> str:
    return FLAGS.get(name, "--" + name.replace("_", "-"))


def _kind(entry: Field[Any]) -> tuple[Any, str]:
    """The type that Typer parses, and its name in the help."""
    if allowed := choices(entry.type):
        return str, "|".join(allowed) if len(allowed) < 4 else "CHOICE"
    if entry.name == "model":
        return list[str], "NAME"
    if get_origin(entry.type) is Mapping:
        return list[str], "NAME=X"
    if get_origin(entry.type) is tuple:
        return str, "A,B"
    kinds = (entry.type, *get_args(entry.type))
    if Column in kinds:
        return str, "NAME"
    return (str, "FILE") if str in kinds else (int, "N") if int in kinds else (float, "X")


def _parameter(task: str, entry: Field[Any]) -> inspect.Parameter:
    kind, metavar = _kind(entry)
    if entry.name in PER_SECTION_SETTINGS:
        kind = GenericAlias(list, kind)
    # A prediction's defaults come from its model.
    default, paper = [
        _shown(getattr(one, entry.name)) for one in PRESETS.get(task, {}).values()
    ] or ("", "")
    listing = f" One of {', '.join(choices(entry.type))}." if metavar == "CHOICE" else ""
    option = typer.Option(
        flag(entry.name),
        help=entry.metadata["help"] + listing,
        metavar=metavar,
        rich_help_panel=entry.metadata["group"],
        show_default=default + f"; paper: {paper}" * (paper != default) or False,
    )
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(
        entry.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _shown(value: Any) -> str:
    if isinstance(value, tuple | Mapping):
        return ", ".join(value)
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def parse_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    parsed = {name: None if value == [] else value for name, value in values.items()}
    for name, value in parsed.items():
        if value is not None and get_origin(FIELDS[name].type) is Mapping:
            pairs = named_values((pair for item in value for pair in item.split(",")), flag(name))
            try:
                parsed[name] = {modality: float(number) for modality, number in pairs.items()}
            except ValueError as error:
                raise InputError(
                    f"{flag(name)} takes NAME=NUMBER, such as image=1 ({error})."
                ) from None
    return parsed


def named_values(items: Iterable[str], option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(f"{option} takes NAME=VALUE, not {item!r}.")
        if name.lower() in pairs:
            raise InputError(f"{option} names {name!r} twice. Give each name once.")
        pairs[name.lower()] = value
    return pairs


def named_lists(items: Iterable[str] | None) -> dict[str, list[str]]:
    """`--modality`, which gives a name once for each input."""
    lists: dict[str, list[str]] = {}
    for item in items or ():
        ((name, source),) = named_values([item], "--modality").items()
        lists.setdefault(name, []).append(source)
    return lists
