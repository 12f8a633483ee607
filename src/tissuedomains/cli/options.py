"""Turning shared arguments and the declared settings into a command's options."""

import inspect
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import wraps
from types import GenericAlias
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

from tissuedomains.cli.arguments import FIGURES, FINDINGS, INPUT, WORK
from tissuedomains.cli.display import reporting
from tissuedomains.core import options
from tissuedomains.core.errors import InputError, reading
from tissuedomains.core.settings import FIELDS, OPTIONS, PRESETS, Option

EVERYDAY, HELP_ORDER = "Options", [INPUT, FINDINGS, FIGURES]
EVERYDAY_SETTINGS = ("domain_size",)
# These have options of another shape, or none.
NOT_GENERATED = ("use_image", "cache", "spatial_key", *options.Tuning.__annotations__)
FLAGS = {
    "n_genes": "--genes",
    "weights": "--weight",
    "n_factors": "--factors",
    "region_clustering": "--clustering",
}
KINDS: dict[Any, tuple[Any, str]] = {
    int: (int, "N"),
    float: (float, "X"),
    str: (str, "NAME"),
    options.Column: (str, "NAME"),
    options.File: (str, "FILE"),
    options.Names: (str, "A,B"),
    options.Networks: (list[str], "NAME"),
}


class Grouped(TyperCommand):
    """Plain help in sections. Rich's panels take longer to draw than the rest takes to start."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {
            n: [] for n in ("Arguments", EVERYDAY, *HELP_ORDER)
        }
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else EVERYDAY
            if record := parameter.get_help_record(ctx):
                group = getattr(parameter, "rich_help_panel", None) or usual
                groups.setdefault(group, []).append(record)
        for name in sorted(filter(groups.get, groups), key=lambda name: name == WORK):
            with formatter.section(name):
                formatter.write_dl(groups[name])


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Give Typer an option for each field of a dataclass argument, and for each of `settings`.

    The command gets its `progress`, and its failures become messages.
    """
    bundles = {}
    parameters: list[inspect.Parameter] = []
    own = inspect.signature(command).parameters
    settings = OPTIONS.get(command.__name__, {}).keys() - NOT_GENERATED
    for name, parameter in own.items():
        if hasattr(parameter.annotation, "__dataclass_fields__"):
            bundles[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        elif name == "settings":
            parameters += [_parameter(command.__name__, FIELDS[n]) for n in FIELDS if n in settings]
        elif name != "progress":
            parameters.append(parameter)

    @wraps(command, assigned=("__name__", "__doc__"))
    def call(**given: Any) -> None:
        with reporting() as progress:
            built = {
                n: kind(*(given.pop(f.name) for f in fields(kind))) for n, kind in bundles.items()
            }
            if settings:
                built["settings"] = _settings({name: given.pop(name) for name in settings}, built)
            command(**given, **built, progress=progress)

    keywords = [one.replace(kind=one.KEYWORD_ONLY) for one in parameters]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {one.name: one.annotation for one in keywords}
    return call


def _flag(name: str) -> str:
    return FLAGS.get(name, "--" + name.replace("_", "-"))


def _parameter(task: str, option: Option) -> inspect.Parameter:
    text, allowed = option.about.help, option.choices
    kind, metavar = KINDS.get(option.kind, (list[str], "NAME=X"))
    if allowed:
        kind, metavar = str, "|".join(allowed) if len(allowed) < 4 else "CHOICE"
        text += f" One of {', '.join(allowed)}." * (metavar == "CHOICE")
    # A prediction's defaults come from its model.
    shown = [_shown(getattr(one, option.name)) for one in PRESETS.get(task, {}).values()]
    default, paper = shown or ("", "")
    about = typer.Option(
        _flag(option.name),
        help=text,
        metavar=metavar,
        rich_help_panel=None if option.name in EVERYDAY_SETTINGS else option.group.__doc__,
        show_default=default + f"; paper: {paper}" * (paper != default) or False,
    )
    kind = GenericAlias(list, kind) if option.is_per_section else kind
    annotation: Any = Annotated[kind | None, about]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _shown(default: Any) -> str:
    if isinstance(default, tuple | Mapping):
        return ", ".join(default)
    return "" if default is None else f"{default:g}" if isinstance(default, float) else str(default)


def _settings(given: Mapping[str, Any], bundles: Mapping[str, Any]) -> dict[str, Any]:
    """As Python's keywords. The command line wins over the settings file."""
    about, settings = bundles["reading"], {}
    if about.settings:
        with reading(about.settings, "TOML"):
            stored = tomllib.loads(about.settings.read_text("utf-8-sig"))
        settings = {name.lower().replace("-", "_"): one for name, one in stored.items()}
    for name, one in given.items():
        if one and get_origin(FIELDS[name].kind) is Mapping:
            settings[name] = _numbers(one, _flag(name))
        elif one not in (None, []):
            settings[name] = one
    if about.no_cache or about.cache:
        settings["cache"] = not about.no_cache and about.cache
    if "molecules" in bundles and bundles["molecules"].no_image:
        settings["use_image"] = False
    return settings


def _numbers(items: Iterable[str], option: str) -> dict[str, float]:
    pairs = named_values((pair for item in items for pair in item.split(",")), option)
    try:
        return {modality: float(number) for modality, number in pairs.items()}
    except ValueError as error:
        raise InputError(f"{option} takes NAME=NUMBER, such as image=1 ({error}).") from None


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
