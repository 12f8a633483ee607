"""A fitted model, and its file: safetensors, which holds only arrays and text."""

import tempfile
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from tissuedomains.api.encoding import Fusion, Strand
from tissuedomains.clustering.batches import Atlas
from tissuedomains.clustering.consensus import Consensus, Voter
from tissuedomains.clustering.ensemble import View
from tissuedomains.clustering.hierarchy import Split
from tissuedomains.clustering.mixture import Mixtures
from tissuedomains.clustering.partition import Classifier
from tissuedomains.core.archive import from_arrays, to_arrays
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, reading
from tissuedomains.embedding.components import Projection
from tissuedomains.embedding.contrast import ContrastEncoder
from tissuedomains.embedding.convolution import ConvolutionEncoder
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.modalities.reduction import Normaliser, Reducer
from tissuedomains.spatial.units import Resolution

MODEL_FILE = "model.safetensors"
MODEL_VERSION = 1
VERSION_KEY = "tissuedomains_model"


@dataclass(frozen=True)
class ImageReducer:
    channels: list[str]
    patch_weights: list[Floats] | None
    projection: Projection


@dataclass(frozen=True)
class Model:
    """The names of its classes and fields are the file format. Changing one needs a migration."""

    record: dict[str, Any]
    """Its settings, and what was decided from the data."""
    resolution: Resolution
    reducers: dict[str, Reducer]
    image: ImageReducer | None
    fusion: Fusion
    atlas: Atlas
    classifier: Classifier
    names: list[str]

    def regrouped(self, groups: Ints, names: list[str]) -> Model:
        """Domain i becomes `names[groups[i]]`."""
        classifier = replace(self.classifier, groups=groups[self.classifier.groups])
        return replace(self, classifier=classifier, names=names)


KINDS = (
    Atlas, Classifier, Consensus, ContrastEncoder, ConvolutionEncoder, Embedding, Fusion,
    ImageReducer, Mixtures, Model, Normaliser, Projection, Reducer, Resolution, Split, Strand,
    View, Voter,
)  # fmt: skip


def save_model(model: Model, path: str | PathLike[str]) -> None:
    from safetensors.numpy import save

    path = Path(path).expanduser()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder, path.name)
        unfinished.write_bytes(save(dict(to_arrays(model)), {VERSION_KEY: str(MODEL_VERSION)}))
        unfinished.replace(path)


def load_model(source: str | PathLike[str]) -> Model:
    """From its file, or from the results folder that holds it."""
    from safetensors import safe_open

    path = Path(source).expanduser()
    if path.is_dir() and not (path := path / MODEL_FILE).exists():
        raise InputError(
            f"{source} has no {MODEL_FILE}. `tissuedomains run` writes one, unless it is given "
            "--labels-only."
        )
    with reading(path, "a tissuedomains model"), safe_open(path, "numpy") as file:
        if VERSION_KEY not in (metadata := file.metadata() or {}):
            raise InputError(f"{path} is not a tissuedomains model. Give a run's {MODEL_FILE}.")
        if int(metadata[VERSION_KEY]) > MODEL_VERSION:
            raise InputError(f"A newer release of tissuedomains made {path}. Upgrade to open it.")
        names = file.keys()
        return from_arrays({name: file.get_tensor(name) for name in names}, KINDS)
