"""The default method, which is our own. docs/method.md takes its steps in the same order.

`core/constants.py` holds its numbers.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator

from tissuedomains.clustering.consensus import Consensus, Leaves
from tissuedomains.clustering.count import count_merits
from tissuedomains.clustering.ensemble import View, fit_ensemble
from tissuedomains.clustering.kmeans import kmeans_centres, one_hot
from tissuedomains.clustering.merging import whiten
from tissuedomains.clustering.ordering import Layout
from tissuedomains.clustering.partition import Classifier, Sample, completed
from tissuedomains.clustering.states import States
from tissuedomains.clustering.tree import Tree
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats
from tissuedomains.core.settings import Settings
from tissuedomains.embedding import contrast
from tissuedomains.embedding.components import Projection, principal_components
from tissuedomains.embedding.contrast import ContrastEncoder
from tissuedomains.methods.steps import Features
from tissuedomains.modalities.weighting import Block, Share, stated_counts
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.units import resolution


def project(features: Features, settings: Settings, rng: Generator) -> Projection:
    """Principal components within batches, and for molecules those of small areas too."""
    values, batches = features.values, features.batches
    width = max(constants.SUBSPACE, *settings.components.values(), 0)
    projection = principal_components(values, width, rng, batches if np.ptp(batches) else None)
    is_sought = settings.contrast_weight and not features.n_channels
    if is_sought and contrast.n_smoothed_axes(projection, len(batches)):
        return contrast.with_smoothed_axes(projection, values, features.graph, batches)
    return projection


def smoothing(sections: Sequence[Floats]) -> int:
    """The steps for sections with these coordinates. Finer spots on the same tissue need more."""
    steps = math.sqrt(np.median([len(one) for one in sections])) / constants.SPOTS_PER_STEP
    # A spot of an array already holds several cells.
    fewest = 1 if resolution(max(sections, key=len), None).is_grid else constants.CELL_STEPS
    return min(max(round(steps), fewest), constants.MOST_STEPS)


def encode(scores: Floats, graph: Graph, settings: Settings, is_image: bool) -> ContrastEncoder:
    """Turn the components towards what survives that smoothing."""
    return contrast.fit_contrast_encoder(
        scores, graph, settings.smoothing, settings.contrast_weight, keeps_edges=is_image
    )


def weigh(blocks: Mapping[str, Block], settings: Settings) -> dict[str, Share]:
    """The first modality with spatial structure leads, and caps the strength of the others."""
    spatial = [name for name, one in blocks.items() if one.n_spatial or name in settings.weights]
    lead, most = next(iter(spatial or blocks)), constants.LEAD_COMPONENTS
    counts = {name: min(max(blocks[name].n_spatial, 1), most) for name in spatial}
    counts = dict.fromkeys(blocks, 0) | counts | {lead: most} | stated_counts(blocks, settings)
    shares = {}
    for name, block in blocks.items():
        ceiling = max(blocks[lead].signal, constants.LEAST_CEILING)
        if name != lead and block.is_histology and not block.has_levels():
            ceiling = constants.HISTOLOGY_SHARE * blocks[lead].signal
        weight = settings.weights.get(name, 1.0) * min(ceiling / block.signal, 1)
        shares[name] = Share(min(counts[name], block.embedding.width), math.sqrt(weight))
    return shares


def find_states(points: Floats, settings: Settings, rng: Generator) -> States:
    """Kinds of spots, whose mix around each spot is a third view of the tissue."""
    count = min(max(len(points) // 20, 8), constants.STATES, len(points))
    return States(kmeans_centres(points, count, rng), settings.smoothing)


def classify(
    sample: Sample, counts: range, settings: Settings, rng: Generator
) -> tuple[Classifier, list[float]]:
    """Many mixtures vote, the votes give one tree, and the tree is cut at the best count."""
    embedding, graph = sample.embedding, sample.graph
    sizes = [min(size, sample.size) for size in constants.MIXTURE_SIZES]
    plan = [(size, _views(embedding.width, turn)) for turn, size in enumerate(sizes)]
    # A small section's partitions vary more and cost less, so it gets more of them.
    n_starts = round(settings.n_starts * np.clip(constants.MIXTURE_SPOTS / sample.size, 1, 3))
    voters, votes = fit_ensemble(embedding, graph, plan[::-1], n_starts, rng)
    votes = votes.T.astype(np.float16).astype(np.float32)
    n_leaves = max(min(constants.LEAVES, sample.size // 2), counts[-1])
    leaves = Leaves.fit(votes, n_leaves, constants.SHARPNESS, rng)
    members = one_hot(leaves.scores(votes).argmax(axis=0), len(leaves.slopes))
    layout = Layout.of(members, sample.places, graph, embedding.fine)
    tree = Tree(members @ votes, members @ whiten(embedding.fine), layout)
    levels = list(islice(tree.levels(), counts[-1]))
    cuts = [levels[min(count, len(levels)) - 1] for count in counts]
    merits = count_merits(members, cuts, embedding.local, graph) if len(cuts) > 1 else [0.0]
    best = int(np.argmax(merits))
    consensus, found = (
        Consensus(voters, leaves, cuts[best], tree),
        leaves.domains(votes, cuts[best]),
    )
    return completed(consensus, found, counts[best], sample, settings.vote), merits


def _views(width: int, turn: int) -> list[View]:
    """Both scales, plain and flattened, and the mix. They take turns at using few components."""
    shares = np.resize(np.roll(constants.COMPONENT_SHARES, turn), 4)
    widths = iter([max(round(share * width), min(width, 8)) for share in shares])
    return [
        View(scale, next(widths), flattening)
        for scale in ("fine", "coarse")
        for flattening in (0.0, constants.FLATTENING)
    ] + [View("mix", constants.STATES, 0.0)]
