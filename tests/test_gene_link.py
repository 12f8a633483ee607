import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import kl_div
from sklearn.decomposition import NMF
from sklearn.linear_model import Ridge
from sklearn.metrics import calinski_harabasz_score

import tissuedomains as td
from tissuedomains.analysis import prediction
from tissuedomains.analysis.factor_links import factor_genes, relative_activity
from tissuedomains.analysis.factors import fit_factors
from tissuedomains.clustering.classical import calinski_harabasz
from tissuedomains.core.progress import Progress


def test_factors_reach_scikit_learns_divergence_and_the_true_profiles():
    rng = np.random.default_rng(0)
    profiles = rng.dirichlet(np.full(300, 0.3), 5)
    counts = rng.poisson(800 * rng.dirichlet(np.full(5, 0.3), 400) @ profiles).astype(np.float32)
    found = fit_factors(sparse.csr_array(counts), 5, prior=0, rng=rng, progress=Progress())
    rates = counts.sum(axis=1, keepdims=True) * found.activities @ found.profiles
    oracle = NMF(5, beta_loss="kullback-leibler", solver="mu", max_iter=2000, random_state=0)
    expected = oracle.fit_transform(counts) @ oracle.components_
    assert kl_div(counts, rates).sum() < 1.002 * kl_div(counts, expected + 1e-9).sum()
    assert cdist(profiles, found.profiles, "correlation").min(axis=1).max() < 0.01


def test_dice_and_relative_activity_by_hand():
    found, reference = pd.Series(list("111222")), pd.Series(["a", "a", "b", "b", "c", None])
    assert td.dice(found, reference).loc["a"].tolist() == [2 * 2 / (2 + 3), 0]
    merged = td.dice(found, reference, merge={"C": "b"}, drop=["a"])
    assert merged.to_dict("index") == {"b": {"1": 2 * 1 / (3 + 1), "2": 2 * 2 / (3 + 2)}}
    with pytest.raises(td.InputError, match="no label 'z'"):
        td.dice(found, reference, drop=["z"])
    matrix = relative_activity(np.array([[3.0], [3], [3], [1], [1], [1]]), found)
    assert matrix["1"].tolist() == [0.5, -0.5]


def test_a_factors_gene_is_linked_to_the_feature_that_marks_its_region():
    rng = np.random.default_rng(0)
    inside = np.arange(200) < 60
    expression = rng.random((200, 12)) + 2 * np.outer(inside, np.arange(12) == 7)
    morphology = rng.normal(size=(200, 3)) - 3 * np.outer(inside, [0, 1, 0])
    activities = np.column_stack([inside, ~inside]) + 0.1
    genes, labels = pd.Index(list("abcdefghijkl")), pd.Series(np.where(inside, "1", "2"))
    train, expression[:, 3] = np.arange(200) % 2 == 0, np.arange(200) < 8
    arguments = sparse.csr_array(expression), genes, activities, labels, morphology
    table = factor_genes(*arguments, (train, ~train))
    top = table.iloc[0]
    assert (top["gene"], top["region"], top["feature"], top["sign"]) == ("h", "1", 2, -1)
    expected = np.corrcoef(expression[~train, 7], -morphology[~train, 1])[0, 1]
    assert top["r_morphology"] == pytest.approx(expected)
    assert "d" not in set(table["gene"])
    assert factor_genes(*arguments, None)["r_morphology"].isna().all()


def test_choosing_the_best_of_much_noise_earns_no_correlation():
    rng, places = np.random.default_rng(0), np.mgrid[:20, :20].reshape(2, -1).T
    train, test = fold = prediction.chequered_fold(places, 2)
    assert cdist(places[train], places[test], "chebyshev").min() >= 2
    assert prediction.chequered_fold(places, 15) is None
    labels = pd.Series(rng.integers(0, 4, 400).astype(str))
    activities = pd.get_dummies(labels).to_numpy() + 0.1
    expression, morphology = sparse.csr_array(rng.random((400, 1000))), rng.normal(size=(400, 300))
    table = factor_genes(expression, pd.RangeIndex(1000), activities, labels, morphology, fold)
    assert abs(table["r_morphology"].mean()) < 0.025


def test_calinski_harabasz_and_ridge_match_scikit_learn():
    rng = np.random.default_rng(0)
    points, targets, labels = rng.normal(size=(80, 6)), rng.normal(size=(60, 2)), np.arange(80) % 3
    assert calinski_harabasz(points, labels) == pytest.approx(
        calinski_harabasz_score(points, labels)
    )
    left, right = prediction.ridge_smoother(points[:60], targets, [], points[60:])
    penalty = prediction.PENALTIES[5] * 60 * points[:60].var(axis=0).sum()
    expected = Ridge(penalty).fit(points[:60], targets).predict(points[60:])
    np.testing.assert_allclose(left @ right @ targets + targets.mean(axis=0), expected)


def test_blocks_share_no_window_and_do_not_reward_noise():
    rng = np.random.default_rng(0)
    places = np.mgrid[:30, :30].reshape(2, -1).T.astype(float)
    folds = prediction.spatial_folds(places, 4, rng)
    assert (sum(test for _, test in folds) == 1).all()
    assert min(cdist(places[train], places[test], "chebyshev").min() for train, test in folds) >= 4
    features = rng.normal(size=(900, 40))
    genes = sparse.csr_array(
        np.column_stack([features[:, 0], np.zeros(900)]) + rng.normal(size=(900, 2))
    )
    real, noise = prediction.held_out_correlations(features, genes, folds, [[0, 1]] * 5).mean(
        axis=0
    )
    assert real > 0.6
    assert abs(noise) < 0.1
