"""The morphology paper's clustering: scikit-learn's methods, and its rule for the count."""

import warnings
from collections.abc import Mapping

import numpy as np

from tissuedomains.clustering.hierarchy import Domains, without_empty
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.core.arrays import Floats, Ints

COUNTS = range(4, 9)
GOOD_ENOUGH = 0.9
# With fewer, the graph falls into more pieces than regions, and their grouping is arbitrary.
SPECTRAL_NEIGHBOURS = (10, 60)


def cluster(points: Floats, count: int, method: str, seed: int) -> Domains:
    from sklearn.cluster import KMeans, SpectralClustering
    from sklearn.mixture import GaussianMixture

    with warnings.catch_warnings():
        # Separate pieces of a neighbour graph, and repeated points, are ordinary here.
        warnings.simplefilter("ignore")
        if method == "gmm":
            precise = points.astype(float)
            mixture = GaussianMixture(count, random_state=seed).fit(precise)
            probabilities = mixture.predict_proba(precise).T.astype(np.float32)
            return without_empty(probabilities.argmax(axis=0), probabilities)
        if method == "kmeans":
            labels = KMeans(count, n_init=10, random_state=seed).fit_predict(points)
        else:
            labels = SpectralClustering(
                count,
                affinity="nearest_neighbors",
                n_neighbors=int(np.clip(len(points) // 8, *SPECTRAL_NEIGHBOURS)),
                random_state=seed,
            ).fit_predict(points)
    return without_empty(labels, one_hot(labels, count))


def calinski_harabasz(points: Floats, labels: Ints) -> float:
    from sklearn.metrics import calinski_harabasz_score

    is_defined = 1 < len(np.unique(labels)) < len(labels)
    return float(calinski_harabasz_score(points, labels)) if is_defined else 0.0


def largest_good_count(scores: Mapping[int, float]) -> int:
    return max(
        count for count, score in scores.items() if score >= GOOD_ENOUGH * max(scores.values())
    )
