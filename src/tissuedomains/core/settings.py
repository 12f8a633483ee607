"""A preset with the user's changes, checked. `core/options.py` declares what can be changed."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, Union, get_args, get_origin

from tissuedomains.core import options
from tissuedomains.core.errors import InputError, require_extra

MAX_DOMAINS = 100


@dataclass(frozen=True)
class Option:
    name: str
    group: Any
    kind: Any
    """The type of one section's value."""
    is_per_section: bool
    about: options.About

    @property
    def choices(self) -> tuple[str, ...]:
        kind = getattr(self.kind, "__value__", self.kind)
        return get_args(kind) if get_origin(kind) is Literal else ()


def _option(name: str, group: Any, annotated: Any) -> Option:
    kind, about = get_args(annotated)
    kind = get_args(kind)[0] if get_origin(kind) is Union else kind
    is_each = get_origin(kind) is options.Each
    return Option(name, group, get_args(kind)[0] if is_each else kind, is_each, about)


FIELDS = {
    name: _option(name, group, annotated)
    for group in options.GROUPS
    for name, annotated in group.__annotations__.items()
}
OPTIONS = {
    task: {name: one for name, one in FIELDS.items() if name in keywords.__optional_keys__}
    for task, keywords in (
        ("run", options.DomainOptions),
        ("morphology", options.RegionOptions),
        ("predict", options.SectionOptions),
    )
}
PER_SECTION_SETTINGS = tuple(name for name, one in FIELDS.items() if one.is_per_section)
FILE_SETTINGS = (
    "cache",
    *(n for n, one in FIELDS.items() if one.kind in (options.File, options.Networks)),
    "exclude_genes",
)
Settings: Any = make_dataclass(
    "Settings",
    [
        ("preset", str, "default"),
        ("n_domains", int | None, None),
        *(
            (name, one.kind, field(default_factory=lambda one=one: one.about.default))  # type: ignore[misc]
            for name, one in FIELDS.items()
        ),
    ],
    frozen=True,
    module=__name__,
)
PAPER = {
    "run": {
        "image_features": "autoencoder",
        "n_neighbours": 6,
        "n_genes": 3000,
        "pseudocount": 1.0,
        "scaling": 1.0,
        "clip_from": "zero",
        "n_starts": 5,
        "vote": 10,
    },
    "morphology": {
        "model": ("timm/inception_v3.tv_in1k",),
        "window": 540.0,
        "network_scale": 540 / 598,
        "extraction": "patches",
        "reduction": "umap",
        "region_clustering": "gmm",
        "pooling": "separate",
    },
}
PRESETS = {
    task: {"default": Settings(), "paper": Settings(preset="paper", **values)}
    for task, values in PAPER.items()
}


def resolve(
    task: str, preset: str, count: int | str | None, changes: Mapping[str, Any]
) -> Settings:
    """The settings of `run` or `morphology`."""
    if preset not in PRESETS[task]:
        raise InputError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS[task])}.")
    return changed(replace(PRESETS[task][preset], n_domains=domain_count(count)), changes, task)


def changed(base: Settings, changes: Mapping[str, Any], task: str = "predict") -> Settings:
    """`base` with those of the task's options that are not None."""
    for name in changes.keys() - OPTIONS[task].keys():
        near = get_close_matches(name, OPTIONS[task], 1)
        raise InputError(
            f"There is no setting {name!r}." + "".join(f" Did you mean {one!r}?" for one in near)
        )
    given = {name: value for name, value in changes.items() if value is not None}
    checked = {name: _checked(FIELDS[name], value) for name, value in given.items()}
    if "model" in checked:
        checked.setdefault("image_features", "network")
    settings = replace(base, **checked)
    if settings.patch_size % 4:
        raise InputError(f"patch_size must be a multiple of 4, not {settings.patch_size}.")
    if not settings.model:
        raise InputError("model is empty. Name at least one network.")
    if sum(map(bool, (settings.fiducials, settings.affine, settings.reference_image))) > 1:
        raise InputError("Give only one of --fiducials, --affine and --reference-image.")
    if settings.reference_image:
        require_extra("registration", "--reference-image")
    if settings.layer and settings.use_rep:
        raise InputError("use_rep is fitted in place of the counts. Give it or layer, not both.")
    return settings


def check_extras(task: str, settings: Settings) -> None:
    """Stop before any work if these settings need a library that is not installed."""
    has_networks = any(name.lower() != "colour" for name in settings.model)
    if task == "run" and settings.preset == "paper":
        require_extra("networks", "--preset paper")
    elif task == "morphology" or settings.image_features == "network":
        if has_networks:
            require_extra("networks", "morphology" if task == "morphology" else "--model")
    elif settings.image_features == "autoencoder":
        require_extra("networks", "--image-features autoencoder")
    if task == "morphology" and settings.reduction == "umap":
        require_extra("umap", "The reduction by UMAP")


def shared(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that may differ between sections."""
    return {name: value for name, value in changes.items() if name not in PER_SECTION_SETTINGS}


def for_each_section(changes: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    own = {name: spread(name, changes.get(name), count) for name in PER_SECTION_SETTINGS}
    each = [shared(changes) | {name: own[name][i] for name in own} for i in range(count)]
    return [{name: value for name, value in one.items() if value is not None} for one in each]


def spread(name: str, value: Any, n_sections: int) -> list[Any]:
    """One value for each section. Only a pixel size may be given once for all."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) <= 1 and (name == "microns_per_pixel" or not values or values[0] is None):
        return (values or [None]) * n_sections
    if len(values) != n_sections:
        raise InputError(
            f"There are {n_sections} sections, and {name} is given {len(values)} times. "
            "Give it once for each section, in their order."
        )
    return values


def recorded(task: str, settings: Settings) -> dict[str, Any]:
    """The settings that a task's result depends on."""
    names = dict.fromkeys(["preset", "n_domains", *OPTIONS[task], "n_neighbours"])
    return {name: getattr(settings, name) for name in names if name not in ("threads", "cache")}


def work_settings(settings: Settings) -> dict[str, Any]:
    """Those that a section's cached work depends on. Another number of domains reuses it."""
    return recorded("run", replace(settings, n_domains=None))


def transferable(settings: Settings) -> dict[str, Any]:
    """What a model keeps: the method, and nothing about one section's files or the study."""
    local = {name for name, one in FIELDS.items() if one.group in (options.Image, options.Samples)}
    local |= {"exclude_spots", "exclude_genes", "spot_diameter", "device", "layer", "spatial_key"}
    local -= {"channels"}
    kept = {name: value for name, value in recorded("run", settings).items() if name not in local}
    return kept | {"batch": "none" if settings.batch == "none" else "sample"}


def restored(stored: Mapping[str, Any], task: str = "run") -> Settings:
    """From `recorded` or `transferable` settings."""
    own = {name: stored[name] for name in OPTIONS[task] if name in stored}
    return resolve(task, stored["preset"], stored.get("n_domains"), own)


def domain_count(value: int | str | None) -> int | None:
    text = str(value).strip().lower()
    if value is None or text == "auto":
        return None
    if not (text.isdecimal() and 1 <= int(text) <= MAX_DOMAINS):
        raise InputError(
            f"The number of domains must be 'auto' or a whole number from 1 to {MAX_DOMAINS}, "
            f"and no more than the number of spots, not {value}."
        )
    return int(text)


def _checked(option: Option, value: Any) -> Any:
    name, kind, is_path = option.name, option.kind, isinstance(value, str | os.PathLike)
    if option.choices:
        if value not in option.choices:
            raise InputError(f"{name} must be one of {', '.join(option.choices)}, not {value!r}.")
        return value
    if name == "cache" and is_path:
        return os.fspath(value)
    if kind is bool:
        if value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}.")
        return bool(value)
    if kind in (options.File, str):
        if not is_path:
            raise InputError(f"{name} must be one name, not {value!r}.")
        return os.fspath(value)
    if kind is options.Column:
        return "none" if value is False else str(value).strip()
    if kind is options.Networks:
        return tuple(map(os.fspath, [value] if is_path else value))
    if kind is options.Names:
        items = str(value).split(",") if is_path or isinstance(value, Integral) else value
        return tuple(str(item).strip() for item in items if str(item).strip())
    if get_origin(kind) is Mapping:
        if not isinstance(value, Mapping):
            raise InputError(f"{name} must map modality names to numbers, such as {{'rna': 1}}.")
        return {str(key).lower(): _number(option, number) for key, number in value.items()}
    return _number(option, value)


def _number(option: Option, value: Any) -> float:
    low, high = option.about.low, option.about.high
    whole = int in (option.kind, *get_args(option.kind))
    number: Any = value
    if isinstance(value, Real) and low <= number <= high and math.isfinite(number):
        if not whole:
            return float(number)
        if number == int(number):
            return int(number)
    span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise InputError(f"{option.name} must be a {'whole ' * whole}number {span}, not {value!r}.")
