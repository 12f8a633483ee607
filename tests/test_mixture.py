import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.stats import multivariate_normal
from sklearn import metrics
from sklearn.cluster import KMeans

from tissuedomains.analysis.agreement import score
from tissuedomains.clustering.count import silhouettes
from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.clustering.merging import Clusters, merge_path, ward
from tissuedomains.clustering.mixture import best_mixture, fit_mixtures, refine_mixtures
from tissuedomains.spatial.graph import neighbour_graph

# Mclust(points, G = n_clusters, modelNames = "EEE")$loglik, from mclust 6.1.3.
MCLUST = {
    (0, 300, 2, 3, 4.0): -1295.867,
    (1, 800, 10, 5, 1.5): -13563.386,
    (2, 1500, 35, 7, 0.6): -85676.271,
    (3, 500, 6, 4, 0.8): -4226.964,
}


def blobs(seed, n_points, n_dimensions, n_clusters, spread):
    rng = np.random.RandomState(seed)  # Its stream is frozen, as the recorded figures need.
    centres = rng.normal(0, spread, (n_clusters, n_dimensions))
    mixing = np.eye(n_dimensions) + rng.normal(0, 0.3, (n_dimensions, n_dimensions))
    members = rng.randint(n_clusters, size=n_points)
    return centres[members] + rng.normal(size=(n_points, n_dimensions)) @ mixing


def naive_log_likelihood(points, mixtures):
    parts = zip(mixtures.weights[0], mixtures.means[0], strict=True)
    covariance = mixtures.covariances[0]
    return np.log(sum(w * multivariate_normal(m, covariance).pdf(points) for w, m in parts)).sum()


@pytest.mark.parametrize("case", MCLUST)
def test_mixture_reaches_mclusts_likelihood(case):
    points = blobs(*case)
    mixture = best_mixture(points, case[3], n_starts=20, rng=np.random.default_rng(0))
    assert naive_log_likelihood(points, mixture) > MCLUST[case] - 0.05


def test_separate_clusters_give_exactly_mclusts_likelihood():
    case = next(iter(MCLUST))
    mixture = best_mixture(blobs(*case), 3, n_starts=4, rng=np.random.default_rng(0))
    assert naive_log_likelihood(blobs(*case), mixture) == pytest.approx(MCLUST[case], abs=0.02)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 5))
def test_likelihood_is_the_naive_one_and_never_falls(seed, n_dimensions, n_clusters):
    points = blobs(seed, 120, n_dimensions, n_clusters, 1.5)
    start = np.random.default_rng(seed).dirichlet(np.ones(n_clusters), 120).T[None]
    fits = [fit_mixtures(points, start, max_steps=steps) for steps in range(1, 8)]
    likelihoods = [fit.log_likelihoods[0] for fit in fits]
    assert np.diff(likelihoods).min() > -1e-7
    assert likelihoods[-1] == pytest.approx(naive_log_likelihood(points, fits[-1].mixtures))
    np.testing.assert_allclose(refine_mixtures(points, start, 7, 0).means, fits[-1].mixtures.means)


def test_kmeans_reaches_scikit_learns_optimum():
    points = blobs(1, 800, 10, 5, 1.5)
    inertia = kmeans(points, 5, n_starts=10, n_steps=50, rng=np.random.default_rng(0))[1]
    expected = KMeans(5, n_init=10, random_state=0).fit(points).inertia_
    assert inertia.min() == pytest.approx(expected, rel=1e-3)


def test_merged_summaries_equal_those_of_the_merged_labels():
    rng = np.random.default_rng(0)
    points, graph = rng.normal(size=(90, 4)), neighbour_graph(rng.random((90, 2)), 5)
    members = np.eye(6)[rng.integers(6, size=(3, 90))].transpose(0, 2, 1)
    clusters = Clusters.of(members, points, graph)
    path = list(merge_path(clusters, ward))
    assert [groups.max() + 1 for groups in path] == [6, 5, 4, 3, 2, 1]
    for groups in path:
        merged = np.eye(groups.max() + 1)[groups].mT @ members
        expected, found = Clusters.of(merged, points, graph), clusters.regroup(groups)
        np.testing.assert_allclose(found.contacts, expected.contacts, atol=1e-4)
        np.testing.assert_allclose(found.means, expected.means, atol=1e-4)


@given(st.integers(0, 999))
def test_wards_merges_are_scipys(seed):
    points = np.random.default_rng(seed).normal(size=(12, 3))
    path = merge_path(Clusters(np.ones((1, 12)), points[None]), ward)
    for groups, expected in zip(path, cut_tree(linkage(points, "ward")).T, strict=True):
        assert (groups[0] == expected).all()


@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 6))
def test_scores_match_scikit_learn(seed, n_first, n_second):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(n_first, size=60), rng.integers(n_second, size=60)
    points = rng.normal(size=(60, 3))
    found = score(pd.Series(first), pd.Series(second))
    assert found["ari"] == pytest.approx(metrics.adjusted_rand_score(first, second))
    assert found["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(first, second))
    expected = metrics.silhouette_score(points, first)
    assert silhouettes(points, [first])[0] == pytest.approx(expected, abs=1e-5)
