"""Every setting of a run, declared once. The command line builds its options from these."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, NewType, get_args, get_origin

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
Column = NewType("Column", str)
MAX_DOMAINS = 100

MAIN, IMAGE, WEIGHTS, METHOD, TRAINING = "Options", "Image", "Weights", "Method", "Autoencoders"
STAINS, NETWORKS, REGIONS = "Image features", "Pretrained networks", "Regions"
EXCLUSION, COHORT = "Spots to leave out", "Several sections"
GROUPS = {
    "run": (MAIN, COHORT, EXCLUSION, IMAGE, STAINS, NETWORKS, WEIGHTS, METHOD, TRAINING),
    "morphology": (MAIN, COHORT, EXCLUSION, IMAGE, NETWORKS, REGIONS),
    "predict": (MAIN, COHORT, EXCLUSION, IMAGE),
}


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
    use_image: bool = True
    cache: bool | str = True
    seed: int = _setting(0, MAIN, "Seed of every random draw.", 0, 2**32 - 1)
    device: Literal["auto", "cpu", "cuda", "mps"] = _setting("auto", MAIN, "Where networks run.")
    assay: Assay = _setting("auto", MAIN, "What the input's matrix measures.")
    threads: int | None = _setting(None, MAIN, "Threads to use, instead of those allowed.", 1, 1024)

    sample_key: Column | None = _setting(
        None, COHORT, "The column of obs that tells an input's samples apart, or none."
    )
    batch: Column = _setting(
        Column("sample"), COHORT, "Correct each value of this column, or none."
    )
    condition: Column | None = _setting(
        None, COHORT, "The column whose values are compared, if it is not called condition."
    )
    control: Column | None = _setting(
        None, COHORT, "The condition to compare with, instead of the first sample's."
    )
    donor: Column | None = _setting(
        None, COHORT, "The column that names the replicates, if it is not called donor."
    )
    covariates: tuple[str, ...] = _setting((), COHORT, "Columns to adjust the tests for.")

    min_counts: int = _setting(0, EXCLUSION, "Those with fewer counts.", 0)
    max_mito: float | None = _setting(
        None, EXCLUSION, "Those above this mitochondrial share.", 0, 1
    )
    exclude_spots: str | None = _setting(
        None, EXCLUSION, "A list of barcodes, or GeoJSON outlines."
    )

    microns_per_pixel: float | None = _setting(None, IMAGE, "Pixel size of the scan.", 1e-6)
    pitch: float | None = _setting(
        None, IMAGE, "Microns between spots: gives the scale, or spaces a slide's grid.", 1e-3
    )
    coordinate_unit: Literal["pixel", "micron"] = _setting(
        "pixel", IMAGE, "Unit of the coordinates, which places them on --image."
    )
    image_scale: float | None = _setting(
        None, IMAGE, "Pixels of --image for each unit of the coordinates.", 1e-9
    )
    orientation: Orientation | None = _setting(
        None, IMAGE, "How to turn --image to fit the spots. Stating it skips the check of the fit."
    )
    fiducials: str | None = _setting(None, IMAGE, "Point pairs: x, y, image_x, image_y.")
    affine: str | None = _setting(None, IMAGE, "A matrix between the spots and --image.")
    affine_from: Literal["spots", "image"] | None = _setting(
        None, IMAGE, "What that matrix maps from. Xenium Explorer's maps from the image."
    )
    reference_image: str | None = _setting(
        None, IMAGE, "The image that the spots lie on, or 'bundled', to register --image to."
    )

    channels: tuple[str, ...] = _setting((), IMAGE, "Stains to use, by name or number from 1.")
    enhance: tuple[str, ...] = _setting((), STAINS, "Sparse stains to threshold and widen.")
    enhance_threshold: float = _setting(6.0, STAINS, "Its threshold, in SD above the mean.", 0)
    enhance_width: int = _setting(10, STAINS, "Width of its maximum filter, in pixels.", 1, 500)
    spot_diameter: float | None = _setting(None, STAINS, "Patch width, in coordinate units.", 1e-9)
    image_features: Literal["colour", "autoencoder", "network"] = _setting(
        "colour", STAINS, "How a patch is described. --model implies network."
    )

    model: tuple[str, ...] = _setting(
        ("timm/resnet18.tv_in1k",),
        NETWORKS,
        "A hub name or safetensors file. Repeat it for an ensemble.",
    )
    window: float = _setting(400.0, NETWORKS, "Microns of tissue that describe a spot.", 1, 5000)
    network_scale: float = _setting(
        2.0, NETWORKS, "Microns a pixel, for a network without a scale of its own.", 0.05, 50
    )
    extraction: Literal["single-pass", "patches"] = _setting(
        "single-pass", NETWORKS, "Run a network once over the tissue, or on each spot's patch."
    )

    reduction: Literal["pca", "umap"] = _setting("pca", REGIONS, "How features are reduced.")
    region_clustering: Literal["consensus", "gmm", "kmeans", "spectral"] = _setting(
        "consensus", REGIONS, "How the reduced features are clustered."
    )
    pooling: Literal["joint", "separate"] = _setting(
        "joint", REGIONS, "Whether several sections share their regions."
    )
    n_factors: int = _setting(25, REGIONS, "Gene factors; 0 skips the link to genes.", 0, 200)

    weights: Mapping[str, float] = _setting(
        {}, WEIGHTS, "Multiply a modality's weight; 0 leaves it out.", 0, 1e6
    )
    components: Mapping[str, int] = _setting({}, WEIGHTS, "Components of a modality.", 1, 64)
    variance_fraction: Mapping[str, float] = _setting(
        {}, WEIGHTS, "Keep the components that hold this share of a modality's variance.", 1e-6, 1
    )
    gene_share: float | None = _setting(None, WEIGHTS, "The genes' share of 35 components.", 0, 1)

    n_neighbours: int = _setting(8, METHOD, "Neighbours of a spot in the graph.", 1, 200)
    n_genes: int = _setting(8000, METHOD, "Genes to keep.", 1)
    min_spots: int = _setting(3, METHOD, "Drop genes seen in fewer spots.", 1)
    exclude_genes: tuple[str, ...] = _setting(
        (), METHOD, "Names, patterns such as RPL*, or a file of names."
    )
    gene_selection: Literal["spatial", "variable"] = _setting(
        "variable", METHOD, "Rank genes by Seurat v3 variance, or by Moran's I."
    )
    pseudocount: float = _setting(4.0, METHOD, "Added to counts before the logarithm.", 1e-3)
    scaling: float = _setting(0.75, METHOD, "Divide each gene by this power of its SD.", 0, 1)
    clip: float = _setting(10.0, METHOD, "Cap on expression, in SD.", 1e-3)
    clip_from: Literal["mean", "zero"] = _setting("mean", METHOD, "What the cap is counted from.")
    encoder: Literal["contrast", "autoencoder"] = _setting(
        "contrast", METHOD, "Solve the embedding in closed form, or train the graph autoencoder."
    )
    smoothing: int | None = _setting(
        None, METHOD, "Smoothing steps of the closed form, instead of the data's choice.", 0, 100
    )
    clustering: Literal["consensus", "mixture"] = _setting(
        "consensus", METHOD, "Combine many mixtures, or keep the most likely one."
    )
    n_starts: int = _setting(
        3, METHOD, "Starts of each mixture; a small section gets more.", 1, 200
    )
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
    "run": {
        "default": Settings(),
        "paper": Settings(
            preset="paper",
            image_features="autoencoder",
            n_neighbours=6,
            n_genes=3000,
            pseudocount=1.0,
            scaling=1.0,
            clip_from="zero",
            encoder="autoencoder",
            clustering="mixture",
            n_starts=5,
            vote=10,
        ),
    },
    "morphology": {
        "default": Settings(),
        "paper": Settings(
            preset="paper",
            model=("timm/inception_v3.tv_in1k",),
            window=540.0,
            network_scale=540 / 598,
            extraction="patches",
            reduction="umap",
            region_clustering="gmm",
            pooling="separate",
        ),
    },
}
PER_SECTION_SETTINGS = (
    "microns_per_pixel",
    "fiducials",
    "affine",
    "reference_image",
    "exclude_spots",
)
FIELDS = {entry.name: entry for entry in fields(Settings)}
OPTIONS = {
    task: {name: entry for name, entry in FIELDS.items() if entry.metadata.get("group") in groups}
    for task, groups in GROUPS.items()
}


def resolve(
    task: str, preset: str, count: int | str | None, changes: Mapping[str, Any]
) -> Settings:
    """A preset of `run` or `morphology` with the user's changes, checked."""
    if preset not in PRESETS[task]:
        raise InputError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS[task])}.")
    return _changed(task, replace(PRESETS[task][preset], n_domains=domain_count(count)), changes)


def transferable(settings: Settings) -> dict[str, Any]:
    """What a model keeps: the method, and nothing about one section's files or the study."""
    local = {name for name in FIELDS if FIELDS[name].metadata.get("group") in (IMAGE, COHORT)}
    local = local - {"channels"} | {"exclude_spots", "exclude_genes", "spot_diameter", "device"}
    kept = {name: value for name, value in recorded("run", settings).items() if name not in local}
    return kept | {"batch": "none" if settings.batch == "none" else "sample"}


def resolve_prediction(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    """A model's `transferable` settings with the user's changes, checked."""
    own = {name: stored[name] for name in OPTIONS["run"] if name in stored}
    base = resolve("run", stored["preset"], stored["n_domains"], own)
    return _changed("predict", base, changes)


def _changed(task: str, base: Settings, changes: Mapping[str, Any]) -> Settings:
    known = [*OPTIONS[task], "use_image", "cache"]
    for name in changes.keys() - known:
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, 1))
        raise InputError(f"There is no setting {name!r}.{hint}")
    checked = {name: _checked(name, value) for name, value in changes.items() if value is not None}
    if "model" in checked:
        checked.setdefault("image_features", "network")
    settings = replace(base, **checked)
    if settings.patch_size % 4:
        raise InputError(f"patch_size must be a multiple of 4, not {settings.patch_size}.")
    if not settings.model:
        raise InputError("model is empty. Name at least one network.")
    if sum(map(bool, (settings.fiducials, settings.affine, settings.reference_image))) > 1:
        raise InputError("Give only one of --fiducials, --affine and --reference-image.")
    return settings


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
    names = ("preset", "n_domains", "use_image", *OPTIONS[task])
    return {name: getattr(settings, name) for name in names if name != "threads"}


def work_settings(settings: Settings) -> dict[str, Any]:
    """Those that a section's cached work depends on. Another number of domains reuses it."""
    return recorded("run", replace(settings, n_domains=None))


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
    annotation = FIELDS[name].type
    if name == "use_image" or (name == "cache" and isinstance(value, bool)):
        return bool(value)
    if name == "cache" or annotation == str | None:
        return os.fspath(value)
    if Column in (annotation, *get_args(annotation)):
        return "none" if value is False else str(value).strip()
    if name == "model":
        return tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))
    if allowed := choices(annotation):
        if value not in allowed:
            raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        return value
    if get_origin(annotation) is tuple:
        items = str(value).split(",") if isinstance(value, str | Integral | os.PathLike) else value
        return tuple(str(item).strip() for item in items if str(item).strip())
    if get_origin(annotation) is Mapping:
        if not isinstance(value, Mapping):
            raise InputError(f"{name} must map modality names to numbers, such as {{'rna': 1}}.")
        return {str(key).lower(): _number(name, number) for key, number in value.items()}
    return _number(name, value)


def _number(name: str, value: Any) -> float:
    entry = FIELDS[name]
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
