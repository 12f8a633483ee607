"""Every setting of a run, declared once. The command line builds its options from these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from tissuedomains.core.errors import InputError

Assay = Literal["auto", "rna", "protein", "chromatin", "metabolite", "precomputed"]
Orientation = Literal[
    "as-is",
    "mirror-x",
    "mirror-y",
    "turn-180",
    "transpose",
    "turn-left",
    "turn-right",
    "transverse",
]
MAX_DOMAINS = 100

MAIN, IMAGE, WEIGHTS, METHOD, TRAINING = "Options", "Image", "Weights", "Method", "Autoencoders"


def _setting(
    default: Any, group: str, text: str, low: float | None = None, high: float = math.inf
) -> Any:
    about = {"group": group, "help": text, "low": low, "high": high}
    if default == {}:
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


@dataclass(frozen=True)
class Settings:
    preset: str = "default"
    n_domains: int | None = None
    seed: int = _setting(0, MAIN, "Seed of every random draw.", 0, 2**63 - 1)
    device: Literal["auto", "cpu", "cuda", "mps"] = _setting(
        "auto", MAIN, "Where the autoencoders train."
    )
    assay: Assay = _setting("auto", MAIN, "What the input's matrix measures.")

    use_image: bool = True
    microns_per_pixel: float | None = _setting(None, IMAGE, "Pixel size of --image.", 1e-6)
    coordinate_unit: Literal["pixel", "micron"] = _setting(
        "pixel", IMAGE, "Unit of the coordinates, which places them on --image."
    )
    image_scale: float | None = _setting(
        None, IMAGE, "Pixels of --image for each unit of the coordinates.", 1e-9
    )
    orientation: Orientation | None = _setting(
        None, IMAGE, "How to turn --image to fit the spots. Stating it skips the check of the fit."
    )
    channels: tuple[str, ...] = _setting((), IMAGE, "Stains to use, by name or number from 1.")
    enhance: tuple[str, ...] = _setting((), IMAGE, "Sparse stains to threshold and widen.")
    enhance_threshold: float = _setting(6.0, IMAGE, "Its threshold, in SD above the mean.", 0)
    enhance_width: int = _setting(10, IMAGE, "Width of its maximum filter, in pixels.", 1, 500)
    spot_diameter: float | None = _setting(None, IMAGE, "Patch width, in coordinate units.", 1e-9)
    image_features: Literal["colour", "autoencoder"] = _setting(
        "colour", IMAGE, "How a patch is described."
    )

    weights: Mapping[str, float] = _setting(
        {}, WEIGHTS, "Multiply a modality's weight; 0 leaves it out.", 0, 1e6
    )
    components: Mapping[str, int] = _setting({}, WEIGHTS, "Components of a modality.", 1, 64)
    variance_fraction: Mapping[str, float] = _setting(
        {}, WEIGHTS, "Keep the components that hold this share of a modality's variance.", 1e-6, 1
    )
    gene_share: float | None = _setting(None, WEIGHTS, "The genes' share of 35 components.", 0, 1)

    n_neighbours: int = _setting(8, METHOD, "Neighbours of a spot in the graph.", 1, 200)
    n_genes: int = _setting(3000, METHOD, "Genes to keep.", 1)
    min_spots: int = _setting(3, METHOD, "Drop genes seen in fewer spots.", 1)
    gene_selection: Literal["spatial", "variable"] = _setting(
        "spatial", METHOD, "Rank genes by Moran's I, or by Seurat v3 variance."
    )
    pseudocount: float = _setting(2.0, METHOD, "Added to counts before the logarithm.", 1e-3)
    clip: float = _setting(10.0, METHOD, "Cap on scaled expression.", 1e-3)
    encoder: Literal["contrast", "autoencoder"] = _setting(
        "contrast", METHOD, "Solve the embedding in closed form, or train the graph autoencoder."
    )
    smoothing: int | None = _setting(
        None, METHOD, "Smoothing steps of the closed form, instead of the data's choice.", 0, 100
    )
    clustering: Literal["consensus", "mixture"] = _setting(
        "consensus", METHOD, "Combine many mixtures, or keep the most likely one."
    )
    n_starts: int = _setting(4, METHOD, "Starts of each mixture.", 1, 200)
    vote: int = _setting(0, METHOD, "Spots in the refining vote; 0 turns it off.", 0, 1000)

    contrast_weight: float = _setting(1.0, TRAINING, "Weight of the contrast.", 0)
    reconstruction_weight: float = _setting(10.0, TRAINING, "Weight of the reconstruction.", 0)
    learning_rate: float = _setting(1e-3, TRAINING, "Adam's step size.", 1e-12)
    graph_steps: int = _setting(600, TRAINING, "Steps of the graph autoencoder.", 0)
    gene_width: int = _setting(64, TRAINING, "Latent width for molecules.", 1, 1024)
    channel_width: int = _setting(8, TRAINING, "Latent width for each image channel.", 1, 1024)
    patch_size: int = _setting(48, TRAINING, "Side of a patch, a multiple of 4.", 16, 256)
    patch_steps: int = _setting(1000, TRAINING, "Steps of the patch autoencoder.", 0)
    patch_batch: int = _setting(64, TRAINING, "Patches in each of its steps.", 1)


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        preset="paper",
        image_features="autoencoder",
        n_neighbours=6,
        gene_selection="variable",
        pseudocount=1.0,
        encoder="autoencoder",
        clustering="mixture",
        n_starts=20,
        vote=10,
    ),
}
OPTIONS = {entry.name: entry for entry in fields(Settings) if entry.metadata}


def resolve(preset: str, n_domains: int | str | None, changes: Mapping[str, Any]) -> Settings:
    """A preset with the user's changes, checked."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    checked = {name: _checked(name, value) for name, value in changes.items() if value is not None}
    settings = replace(PRESETS[preset], n_domains=domain_count(n_domains), **checked)
    if settings.patch_size % 4:
        raise InputError(f"patch_size must be a multiple of 4, not {settings.patch_size}.")
    return settings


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


def choices(annotation: Any) -> tuple[str, ...]:
    """The values that a `Literal` setting allows, or none for another type."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for part in get_args(annotation) for choice in choices(part))


def _checked(name: str, value: Any) -> Any:
    if name == "use_image":
        return bool(value)
    if name not in OPTIONS:
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, OPTIONS, 1))
        raise InputError(f"There is no setting {name!r}.{hint}")
    annotation = OPTIONS[name].type
    if allowed := choices(annotation):
        if value not in allowed:
            raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        return value
    if get_origin(annotation) is tuple:
        items = str(value).split(",") if isinstance(value, str | Integral) else value
        return tuple(str(item).strip() for item in items if str(item).strip())
    if get_origin(annotation) is Mapping:
        if not isinstance(value, Mapping):
            raise InputError(f"{name} must map modality names to numbers, such as {{'rna': 1}}.")
        return {str(key).lower(): _number(name, number) for key, number in value.items()}
    return _number(name, value)


def _number(name: str, value: Any) -> float:
    entry = OPTIONS[name]
    low, high = entry.metadata["low"], entry.metadata["high"]
    whole = int in (entry.type, *get_args(entry.type))
    number: Any = value
    if isinstance(value, Real) and low <= number <= high and math.isfinite(number):
        if not whole:
            return float(number)
        if number == int(number):
            return int(number)
    span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise InputError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}.")
