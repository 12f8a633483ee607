import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from tissuedomains.clustering.vote import majority_vote
from tissuedomains.spatial.autocorrelation import autocorrelation, spatial_evidence
from tissuedomains.spatial.graph import neighbour_graph
from tissuedomains.spatial.smoothing import (
    edge_preserving_smoother,
    shuffled_gain,
    smooth,
    step_width,
)

SQUARE = np.mgrid[:20, :20].reshape(2, -1).T.astype(float)


@given(st.integers(0, 999), st.integers(10, 80), st.integers(1, 8))
def test_convolution_is_the_papers_operator(seed, n_spots, n_neighbours):
    places = np.random.default_rng(seed).random((n_spots, 2))
    nearest = kneighbors_graph(places, n_neighbours).toarray()
    adjacency = np.maximum(nearest, nearest.T)
    degrees = adjacency.sum(axis=1)
    expected = np.eye(n_spots) + adjacency / np.sqrt(np.outer(degrees, degrees))
    found = neighbour_graph(places, n_neighbours).convolution().toarray()
    np.testing.assert_allclose(found, expected, atol=1e-6)


@given(st.integers(0, 999), st.floats(0, 6.28), st.floats(1e-3, 1e3))
def test_a_grids_graph_ignores_order_direction_and_scale(seed, angle, scale):
    order = np.random.default_rng(seed).permutation(len(SQUARE))
    turn = scale * np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    moved = neighbour_graph(SQUARE[order] @ turn, 6).adjacency
    assert (neighbour_graph(SQUARE, 6).adjacency[order][:, order] != moved).nnz == 0


def test_repeated_coordinates_make_no_loops():
    graph = neighbour_graph(np.repeat(SQUARE[:5], 20, axis=0), 3)
    assert not graph.adjacency.diagonal().any()


def test_autocorrelation_is_morans_i_for_dense_and_sparse():
    rng = np.random.default_rng(0)
    graph = neighbour_graph(SQUARE, 4)
    values = rng.poisson(0.2 + SQUARE[:, :1] * rng.random(30) / 5).astype(np.float32)
    centred = values - values.mean(axis=0)
    expected = [z @ graph.neighbour_mean.toarray() @ z / (z @ z) for z in centred.T]
    for matrix in (values, sparse.csr_array(values)):
        np.testing.assert_allclose(autocorrelation(graph, matrix), expected, atol=1e-4)


def test_shuffled_statistics_match_real_shuffles():
    graph = neighbour_graph(SQUARE, 8)
    noise = np.random.default_rng(0).standard_normal((len(SQUARE), 2000), np.float32)
    assert spatial_evidence(graph, noise).std() == pytest.approx(1, rel=0.08)
    kept = np.square(smooth(graph.smoother, noise, 3)).mean()
    assert shuffled_gain(graph, 3, noise[:, 0]) == pytest.approx(kept, rel=0.05)


@given(st.lists(st.integers(0, 400), min_size=1, max_size=4))
def test_smoothing_is_a_power_of_the_smoother(steps):
    smoother = neighbour_graph(SQUARE[:120], 6).smoother
    values = np.random.default_rng(0).standard_normal((120, len(steps)), np.float32)
    powers = [np.linalg.matrix_power(smoother.toarray().astype(float), one) for one in steps]
    naive = np.transpose([power @ column for power, column in zip(powers, values.T, strict=True)])
    np.testing.assert_allclose(smooth(smoother, values, np.array(steps)), naive, atol=3e-4)


def test_the_width_of_smoothing_grows_with_the_root_of_its_steps():
    graph, impulse = neighbour_graph(SQUARE, 8), np.eye(400, 1, -210, np.float32)
    spread = np.sqrt(smooth(graph.smoother, impulse, 4)[:, 0] @ (SQUARE[:, 0] - 10) ** 2)
    assert 2 * spread == pytest.approx(step_width(graph, SQUARE) * 2, rel=1e-3)


def test_edge_preserving_smoothing_keeps_a_single_bright_spot():
    values = np.random.default_rng(0).standard_normal((len(SQUARE), 1), np.float32)
    values[210] = 40
    smoothed = smooth(edge_preserving_smoother(neighbour_graph(SQUARE, 8), values), values, 3)
    assert smoothed[210] > 38
    assert np.delete(smoothed, 210).std() < 0.4


def test_vote_matches_a_naive_count():
    rng = np.random.default_rng(0)
    places, found = rng.random((150, 2)), rng.integers(2, size=150)
    voters = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1:10]
    assert (majority_vote(found, places, 9) == (found[voters].mean(axis=1) > 0.5)).all()
    assert (majority_vote(found, places, 0) == found).all()
