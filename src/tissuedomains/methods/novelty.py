"""Finding tissue that is unlike any that a model was fitted on."""

import numpy as np

from tissuedomains.cohort.preparation import Prepared
from tissuedomains.cohort.scoring import Reducers
from tissuedomains.cohort.survey import excerpt_size
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.parallel import stream
from tissuedomains.embedding.components import Projection, principal_components
from tissuedomains.embedding.contrast import ContrastEncoder
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.methods.model import Model
from tissuedomains.modalities.reduction import Reducer
from tissuedomains.spatial.sampling import even_rows
from tissuedomains.spatial.smoothing import smooth

NOVEL = "unlike any tissue in the model"
OWN_COMPONENTS = 16
# The spots that fit the model best show what is only the batch effect.
FAMILIAR_SHARE = 0.25
# Another tissue's mean expression has a lower correlation with the model's than this.
SAME_TISSUE = 0.5


def novel_spots(model: Model, reducers: Reducers, section: Prepared, embedding: Embedding) -> Bools:
    distances = model.atlas.distances(embedding.coarse)
    name, lead = next(iter(reducers.items()))
    if isinstance(lead, Reducer):
        distances += _unseen(model, name, lead, section, distances)
    return distances > model.atlas.reach


def _unseen(
    model: Model, name: str, reducer: Reducer, section: Prepared, distances: Floats
) -> Floats:
    """The squared length of what the model's components cannot show, in their units.

    Tissue with marker genes of its own would otherwise project onto the model's average.
    """
    one, strand, settings = section.measurements[name], model.strands[name], section.settings
    present, rows = one.present[section.tissue.rows], one.value_rows(section.tissue.rows)
    unseen = np.zeros(len(present), np.float32)
    columns = reducer.normaliser.columns_in(one.names)
    excerpt = one.values[rows[even_rows(len(rows), excerpt_size(one))]]
    features = reducer.normaliser.transform(excerpt, columns, settings)
    if not isinstance(strand.encoder, ContrastEncoder):
        return unseen
    own = principal_components(features, OWN_COMPONENTS, stream(settings.seed, "novelty"))
    if one.assay == "rna" and _correlation(own.mean, reducer.projection.mean) < SAME_TISSUE:
        return unseen + np.inf
    rotation = strand.encoder.projection.leading(strand.components).loadings
    known = np.linalg.qr(reducer.projection.loadings @ rotation)[0]
    unit = float(np.linalg.norm(rotation[:, 0])) * strand.scale
    rest = Projection(own.mean, unit * (own.loadings - known @ (known.T @ own.loadings)))
    scores = Reducer(reducer.normaliser, rest).scores(one, rows, settings)
    steps = int(strand.encoder.coarse_steps[:3].max()) + 1
    scores = smooth(section.tissue.among(present).graph.smoother, scores, steps)
    familiar = distances[present] <= np.quantile(distances[present], FAMILIAR_SHARE)
    unseen[present] = np.square(scores - np.median(scores[familiar], axis=0)).sum(axis=1)
    return unseen


def _correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(), second - second.mean()
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / lengths) if lengths else 1.0
