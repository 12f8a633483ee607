"""Every AnnData key that the package reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tissuedomains.core.errors import InputError

SPATIAL = "spatial"
"""`obsm`: coordinates, x first. `uns`: scanpy's images and scale factors, by sample."""
IN_TISSUE = "in_tissue"
FEATURE_TYPES = "feature_types"
GENE_IDS = "gene_ids"
FLUORESCENCE = "fluorescence"
"""`obsm`: Space Ranger's mean and standard deviation of each stain under each spot."""
SIMULATED = "simulated"
TILED = "tiled"
"""`uns`: the spots were laid on the image, so they need no check against it."""
IN_MICRONS = "spatial_in_microns"
"""`uns`: the platform gives the coordinates in microns."""
XENIUM_PIXEL = "xenium_pixel_size"
"""`uns`: microns in a pixel of the instrument's own image, to which Xenium Explorer aligns."""
PLACED_AS_STATED = "spatial_as_stated"
"""`uns`, during a fit: the user chose the coordinates, so no others may stand in for them."""
SET_ASIDE = "columns_set_aside"
"""`uns`: a table's columns of numbers that were read into `obs`."""
IS_INTENSITY = "is_intensity"
"""`var`: the feature is a stain's brightness, and so is raw though it is no whole number."""
TRUE_DOMAIN = "true_domain"
OF_ONE_SECTION = ("image", "microns_per_unit")
"""Entries of a result's record that differ between the sections of a cohort."""

IMAGES = "images"
SCALE_FACTORS = "scalefactors"
SPOT_DIAMETER = "spot_diameter_fullres"
MICRONS_PER_PIXEL = "microns_per_pixel"
BUNDLED_IMAGES = ("hires", "lowres")

LABELS = {"run": "domain", "morphology": "region"}
"""The label under which each command stores its result."""
RESULT_FILE = "result.h5ad"
PICTURES = "pictures"
"""In a result's record: where each bundled picture was found to lie, by its checksum."""
MODEL = "model"
"""In a result's record: the bytes of its model's file."""


def records(uns: Mapping[str, Any]) -> dict[str, Any]:
    """Those of our results, by their label."""
    return {
        label: record
        for label, record in uns.items()
        if isinstance(record, Mapping) and {"format_version", "settings"} <= record.keys()
    }


def stated(uns: Mapping[str, Any], setting: str) -> str | None:
    """The `layer` or `spatial_key` that a fit was given. What explains it must use the same."""
    values = (record["settings"].get(setting) for record in reversed(records(uns).values()))
    return next(filter(None, values), None)


def scale_factor(image: str) -> str:
    return f"tissue_{image}_scalef"


@dataclass(frozen=True)
class ResultKeys:
    """Where one result lives. `label` names its column of `obs` and its record in `uns`."""

    label: str = "domain"

    def __post_init__(self) -> None:
        if (
            not self.label
            or "/" in self.label
            or self.label in (SPATIAL, SIMULATED, TILED, IN_MICRONS)
        ):
            raise InputError(f"{self.label!r} cannot name a result. Choose another key.")

    @property
    def columns(self) -> list[str]:
        """All that a result may have in `obs`, apart from its annotation."""
        found = [self.left_out, self.border_distance, self.structure, self.position]
        guided = [self.marks, self.unguided, self.unnamed, self.suggested]
        return [self.label, self.confidence, *found, *guided]

    @property
    def matrices(self) -> list[str]:
        own = [self.rgb, self.features, self.colour, self.factors, self.protein, self.cell_types]
        return [self.probabilities, self.embedding, self.components, self.votes, *own]

    @property
    def confidence(self) -> str:
        return f"{self.label}_confidence"

    @property
    def probabilities(self) -> str:
        return f"{self.label}_probabilities"

    @property
    def embedding(self) -> str:
        return f"X_{self.label}"

    @property
    def components(self) -> str:
        return f"{self.label}_components"

    @property
    def votes(self) -> str:
        return f"{self.label}_votes"

    @property
    def marks(self) -> str:
        return f"{self.label}_marks"

    @property
    def unguided(self) -> str:
        return f"{self.label}_unguided"

    @property
    def unnamed(self) -> str:
        return f"{self.label}_unnamed"

    @property
    def suggested(self) -> str:
        return f"{self.label}_suggested"

    @property
    def position(self) -> str:
        return f"{self.label}_position"

    @property
    def cell_types(self) -> str:
        return f"{self.label}_cell_types"

    @property
    def structure(self) -> str:
        return f"{self.label}_structure"

    @property
    def rgb(self) -> str:
        return f"{self.label}_rgb"

    @property
    def features(self) -> str:
        return f"{self.label}_features"

    @property
    def colour(self) -> str:
        return f"{self.label}_colour"

    @property
    def factors(self) -> str:
        return f"{self.label}_factors"

    @property
    def protein(self) -> str:
        return f"{self.label}_protein"

    @property
    def left_out(self) -> str:
        return f"{self.label}_left_out"

    @property
    def border_distance(self) -> str:
        return f"{self.label}_border_distance"

    @property
    def annotation(self) -> str:
        return f"{self.label}_annotation"
