"""Every setting, declared once: its keyword, type, default, help and range.

Python's keywords, the command's options, the settings file and `run.json` all come from here.
A class is a section of the command's help, and its docstring is that section's title.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any, Literal, TypedDict

type File = str | PathLike[str]
type Column = str | Literal[False]
type Names = File | int | Sequence[File | int]
type Networks = File | Sequence[File]
type Each[Value] = Value | Sequence[Value | None]
"""For several sections, a list gives each its own."""
type Assay = Literal["auto", "rna", "protein", "chromatin", "metabolite", "precomputed"]
type Orientation = Literal[
    "as-is", "mirror-x", "mirror-y", "turn-180", "transpose", "turn-left", "turn-right",
    "transverse",
]  # fmt: skip


@dataclass(frozen=True)
class About:
    default: Any
    help: str
    low: float = 0
    high: float = math.inf


class Work(TypedDict, total=False):
    """How it runs"""

    seed: Annotated[int, About(0, "Seed of every random draw.", 0, 2**32 - 1)]
    threads: Annotated[int | None, About(None, "Threads, instead of those allowed.", 1, 1024)]
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], About("auto", "Where networks run.")]
    cache: Annotated[bool | File, About(True, "Where costly results are kept.")]


class Input(TypedDict, total=False):
    """Input"""

    assay: Annotated[Assay, About("auto", "What the input's matrix measures.")]
    layer: Annotated[str | None, About(None, "The layer with the counts, if they are not found.")]
    use_rep: Annotated[str | None, About(None, "An embedding in obsm to fit, in place of counts.")]
    spatial_key: Annotated[str | None, About(None, "The coordinates in obsm, if not spatial.")]


class Samples(TypedDict, total=False):
    """Several sections"""

    sample_key: Annotated[
        Column | None, About(None, "The column of obs that tells samples apart, or none.")
    ]
    batch: Annotated[
        Column,
        About(
            "auto", "What to align: like samples (auto), each sample, a column's values, or none."
        ),
    ]
    condition: Annotated[
        Column | None, About(None, "The column to compare by, if it is not called condition.")
    ]
    control: Annotated[
        Column | None, About(None, "The condition to compare with, if not the first sample's.")
    ]
    donor: Annotated[
        Column | None,
        About(None, "The column of replicates, if not donor, patient, mouse or the like."),
    ]
    covariates: Annotated[Names, About((), "Columns to adjust the tests for.")]


class Exclusion(TypedDict, total=False):
    """Spots to leave out"""

    min_counts: Annotated[int, About(0, "Those with fewer counts.")]
    max_mito: Annotated[float | None, About(None, "Those above this mitochondrial share.", 0, 1)]
    exclude_spots: Annotated[Each[File] | None, About(None, "Barcodes, or GeoJSON outlines.")]


class Image(TypedDict, total=False):
    """Image"""

    use_image: Annotated[bool, About(True, "Whether to use an image.")]
    channels: Annotated[Names, About((), "Stains to use, by name or number from 1.")]
    microns_per_pixel: Annotated[Each[float] | None, About(None, "Pixel size of the scan.", 1e-6)]
    pitch: Annotated[
        float | None, About(None, "Microns between spots: the scale, or a slide's grid.", 1e-3)
    ]
    coordinate_unit: Annotated[
        Literal["pixel", "micron"], About("pixel", "Unit of the coordinates.")
    ]
    image_scale: Annotated[
        float | None, About(None, "Pixels of --image for each unit of the coordinates.", 1e-9)
    ]
    orientation: Annotated[
        Orientation | None, About(None, "How to turn --image. It skips the check of the fit.")
    ]
    fiducials: Annotated[Each[File] | None, About(None, "Point pairs: x, y, image_x, image_y.")]
    affine: Annotated[Each[File] | None, About(None, "A matrix between the spots and --image.")]
    affine_from: Annotated[
        Literal["spots", "image"] | None, About(None, "What that matrix maps from.")
    ]
    reference_image: Annotated[
        Each[File] | None, About(None, "The image that the spots lie on, or 'bundled'.")
    ]


class Stains(TypedDict, total=False):
    """Image features"""

    image_features: Annotated[
        Literal["colour", "autoencoder", "network"],
        About("colour", "How a patch is described. --model implies network."),
    ]
    spot_diameter: Annotated[float | None, About(None, "Patch width, in coordinate units.", 1e-9)]
    enhance: Annotated[Names, About((), "Sparse stains to threshold and widen.")]
    enhance_threshold: Annotated[float, About(6.0, "Its threshold, in SD above the mean.")]
    enhance_width: Annotated[int, About(10, "Width of its maximum filter, in pixels.", 1, 500)]


class Pretrained(TypedDict, total=False):
    """Pretrained networks"""

    model: Annotated[
        Networks,
        About(("timm/resnet18.tv_in1k",), "A hub name or a file. Repeat it for an ensemble."),
    ]
    window: Annotated[float, About(400.0, "Microns of tissue that describe a spot.", 1, 5000)]
    network_scale: Annotated[
        float, About(2.0, "Microns a pixel, for a network without a scale of its own.", 0.05, 50)
    ]
    extraction: Annotated[
        Literal["single-pass", "patches"],
        About("single-pass", "Run a network once over the tissue, or on each spot's patch."),
    ]


class Regions(TypedDict, total=False):
    """Regions"""

    reduction: Annotated[Literal["pca", "umap"], About("pca", "How features are reduced.")]
    region_clustering: Annotated[
        Literal["consensus", "gmm", "kmeans", "spectral"],
        About("consensus", "How the reduced features are clustered."),
    ]
    pooling: Annotated[
        Literal["joint", "separate"], About("joint", "Whether sections share their regions.")
    ]
    n_factors: Annotated[int, About(25, "Gene factors; 0 skips the link to genes.", 0, 200)]


class Weights(TypedDict, total=False):
    """Scale, genes and weights"""

    domain_size: Annotated[
        float | None,
        About(
            None,
            "Width of the surroundings that decide a spot's domain, in microns if the scale is "
            "known. 0 gives cell types, and more gives broader regions.",
        ),
    ]
    n_genes: Annotated[int, About(8000, "Genes to keep.", 1)]
    exclude_genes: Annotated[Names, About((), "Names, patterns such as RPL*, or a file of names.")]
    weights: Annotated[
        Mapping[str, float], About({}, "Multiply a modality's weight; 0 leaves it out.", 0, 1e6)
    ]
    components: Annotated[Mapping[str, int], About({}, "Components of a modality.", 1, 64)]
    variance_fraction: Annotated[
        Mapping[str, float],
        About({}, "Keep the components that hold this share of a modality's variance.", 1e-6, 1),
    ]
    gene_share: Annotated[float | None, About(None, "The genes' share of 35 components.", 0, 1)]


class Proust(TypedDict, total=False):
    """Proust (--preset paper)"""

    vote: Annotated[int, About(0, "Spots in the refining vote; 0 turns it off.", 0, 1000)]
    contrast_weight: Annotated[float, About(1.0, "Weight of the contrast.")]
    reconstruction_weight: Annotated[float, About(10.0, "Weight of the reconstruction.")]
    learning_rate: Annotated[float, About(1e-3, "Adam's step size.", 1e-12)]
    graph_steps: Annotated[int, About(600, "Steps of the graph autoencoder.")]
    gene_width: Annotated[int, About(64, "Latent width for molecules.", 1, 1024)]
    channel_width: Annotated[int, About(8, "Latent width for each image channel.", 1, 1024)]
    patch_size: Annotated[int, About(48, "Side of a patch, a multiple of 4.", 16, 256)]
    patch_steps: Annotated[int, About(1000, "Steps of the patch autoencoder.")]
    patch_batch: Annotated[int, About(16, "Patches in each of its steps.", 1)]


class Tuning(TypedDict, total=False):
    """Only in a settings file"""

    n_neighbours: Annotated[int, About(8, "Neighbours of a spot in the graph.", 1, 200)]
    min_spots: Annotated[int, About(3, "Drop genes seen in fewer spots.", 1)]
    gene_selection: Annotated[
        Literal["spatial", "variable"],
        About("variable", "Rank genes by Seurat v3 variance, or by Moran's I."),
    ]
    pseudocount: Annotated[float, About(4.0, "Added to counts before the logarithm.", 1e-3)]
    scaling: Annotated[float, About(0.75, "Divide each gene by this power of its SD.", 0, 1)]
    clip: Annotated[float, About(10.0, "Cap on expression, in SD.", 1e-3)]
    clip_from: Annotated[Literal["mean", "zero"], About("mean", "What the cap is counted from.")]
    smoothing: Annotated[
        int | None, About(None, "Smoothing steps, in place of a domain size.", 0, 100)
    ]
    n_starts: Annotated[int, About(3, "Starts of each mixture.", 1, 200)]


class SectionOptions(Input, Samples, Exclusion, Image, Work):
    """What can be said of any section, whatever is done with it."""


class DomainOptions(SectionOptions, Weights, Stains, Pretrained, Proust, Tuning):
    """The keywords of `find_domains`."""


class RegionOptions(SectionOptions, Pretrained, Regions):
    """The keywords of `find_regions`."""


GROUPS = (
    Input, Samples, Exclusion, Image, Regions, Weights, Stains, Pretrained, Proust, Work, Tuning,
)  # fmt: skip
