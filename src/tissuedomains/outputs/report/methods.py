"""A methods paragraph, written from a result's own settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from tissuedomains.core.version import __version__

PROUST = (
    "Yao et al. (2025). Spatial domain detection using contrastive self-supervised learning for "
    "spatial multi-omics technologies. Genome Research 35, 1621–1632."
)
MORPHOLOGY = (
    "Chelebian et al. (2021). Morphological features extracted by AI associated with spatial "
    "transcriptomics in prostate cancer."
)
NORMALISATIONS = {
    "protein": "transformed to centred log-ratios",
    "chromatin": "transformed by log TF-IDF",
    "metabolite": "normalised to the total ion current and log-transformed",
    "precomputed": "used as given",
}
CLUSTERINGS = {
    "consensus": "a cut through the consensus tree of an ensemble of Gaussian mixtures",
    "earlier consensus": "the consensus of an ensemble of Gaussian mixtures",
    "mixture": "a Gaussian mixture with a shared covariance",
    "gmm": "a Gaussian mixture",
    "kmeans": "k-means",
    "spectral": "spectral clustering",
}


def methods(
    record: Mapping[str, Any], has_markers: bool, tests: Sequence[Mapping[str, Any]]
) -> tuple[str, list[str]]:
    """The paragraph and its references."""
    settings = record["settings"]
    is_morphology = "region_clustering" in settings
    sentences = _of_regions(record) if is_morphology else _of_domains(record)
    if record.get("n_batches", 1) > 1:
        sentences.append(
            f"The {record['n_sections']} sections were fitted together, and the embedding was "
            f"aligned across {record['n_batches']} batches before clustering."
        )
    if record.get("predicted"):
        sentences.append("That model then labelled the sections here, without refitting.")
    if "recut_from" in record:
        sentences.append(
            f"The {record['recut_from']} clusters were then regrouped into "
            f"{record['n_domains']} without refitting."
        )
    if "guided" in record:
        sentences += _of_guidance(record["guided"])
    if has_markers:
        sentences.append(
            "Markers were ranked by a Wilcoxon rank-sum test of log-normalised counts against all "
            "other spots of their section, with tie correction."
        )
    if tests:
        genes = ", and genes by PyDESeq2 on summed counts" * any("genes" in one for one in tests)
        sentences.append(
            "Between conditions, with donors or else samples as replicates, shares were compared "
            f"by a linear model of their arcsine roots{genes}."
        )
    opening = (
        f"The analysis used tissuedomains {__version__} "
        f"({settings['preset']} preset, seed {settings['seed']})."
    )
    return " ".join([opening, *sentences]), [MORPHOLOGY if is_morphology else PROUST]


def _of_domains(record: Mapping[str, Any]) -> list[str]:
    settings = record["settings"]
    used = {name: facts for name, facts in record["modalities"].items() if facts["components"]}
    sentences = []
    for name, facts in used.items():
        if facts.get("assay") == "rna":
            merit = "Moran's I" if settings["gene_selection"] == "spatial" else "Seurat v3 variance"
            sentences.append(
                "Gene counts were normalised to the median depth and log-transformed with a "
                f"pseudocount of {settings['pseudocount']:g}, and {facts['features']:,} genes were "
                f"kept, ranked by {merit}."
            )
        elif name == "image":
            descriptions = {
                "colour": "each channel's mean and spread",
                "autoencoder": "a convolutional autoencoder",
            }
            by = descriptions.get(settings["image_features"], " and ".join(settings["model"]))
            sentences.append(f"The image at each spot was described by {by}.")
        else:
            sentences.append(f"The {name} values were {NORMALISATIONS[facts['assay']]}.")
    encoder = (
        "a closed-form variant of Proust's graph contrastive autoencoder"
        if settings["preset"] == "default"
        else f"Proust's graph contrastive autoencoder, trained for {settings['graph_steps']} steps,"
    )
    parts = ", ".join(f"{facts['components']} of {name}" for name, facts in used.items())
    sentences.append(
        f"Each modality was embedded by {encoder} on a "
        f"graph of {settings['n_neighbours']} neighbours [1]."
    )
    if size := record.get("domain_size"):
        sentences.append(
            f"Components, and the mix of cell or spot states, were smoothed over {size['size']:g} "
            f"{size['unit']}."
        )
    # Release 0.3.0 recorded no size, and cut no tree.
    method, rule = "consensus" if size else "earlier consensus", "penalised fit"
    if settings["preset"] == "paper":
        method, rule = "mixture", "the silhouette"
    sentences.append(f"The components ({parts}) were {_clustered(record, method, rule)}.")
    if settings["vote"]:
        sentences.append(f"Labels were refined by a vote of the {settings['vote']} nearest spots.")
    return sentences


def _of_guidance(guided: Mapping[str, Any]) -> list[str]:
    sentences = []
    if len(guided.get("markers", ())):
        sentences.append(
            f"The domains were then named from marker genes ({'; '.join(guided['markers'])}): "
            "the spots that scored most clearly for each name served as examples."
        )
    if guided["n_marks"]:
        sentences.append(
            f"The result was guided by {guided['n_marks']:,} spots that the user marked. They kept "
            "their names, which were spread by kernel ridge regression on the unguided fit, "
            "refined by a self-trained linear discriminant, and corrected locally. Tissue unlike "
            "any mark kept its unguided domain."
        )
    if "accuracy" in guided:
        sentences.append(
            f"Of {guided['n_tested']} strokes left out in turn, {guided['accuracy']:.0%} of the "
            "spots were named rightly by the others."
        )
    return sentences


def _of_regions(record: Mapping[str, Any]) -> list[str]:
    settings = record["settings"]
    way = "patch by patch" if settings["extraction"] == "patches" else "in one pass over the tissue"
    reduction = (
        "two rounds of UMAP"
        if settings["reduction"] == "umap"
        else "spatially smoothed principal components"
    )
    clustered = _clustered(record, settings["region_clustering"], "the Calinski–Harabasz score")
    return [
        f"Following Chelebian et al. [1], image features within "
        f"{settings['window']:g} µm windows were "
        f"extracted with {' and '.join(settings['model'])}, {way}.",
        f"They were reduced by {reduction} and {clustered}.",
    ]


def _clustered(record: Mapping[str, Any], method: str, rule: str) -> str:
    chosen = "" if "n_domains" in record["settings"] else f", a number chosen by {rule},"
    count = record.get("recut_from", record["n_domains"])
    return f"divided into {count} clusters{chosen} by {CLUSTERINGS[method]}"
