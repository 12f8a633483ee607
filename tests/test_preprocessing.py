import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.decomposition import PCA

import tissuedomains as td
from tissuedomains.core.settings import PRESETS
from tissuedomains.embedding.components import filtered_axes, principal_components
from tissuedomains.modalities import rna
from tissuedomains.modalities.variable_genes import standardised_variance

# The oracle's own deprecations are not ours.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:scanpy", "ignore:::scanpy")


def paper_features(counts, names):
    counts, settings = sparse.csr_array(counts), PRESETS["run"]["paper"]
    return rna.transform(counts, rna.fit(counts, names, np.zeros(len(names)), settings), settings)


def test_paper_preprocessing_matches_scanpy(section):
    section.var_names = ["MT-CO1", "mt-Nd1", "ERCC-0002", "ERCC1", *section.var_names[4:]]
    expected = section[:, 3:].copy()
    sc.pp.filter_genes(expected, min_cells=3)
    sc.pp.normalize_total(expected)
    sc.pp.log1p(expected)
    sc.pp.scale(expected, zero_center=False, max_value=10)
    found = paper_features(section.X, section.var_names)
    np.testing.assert_allclose(found.toarray(), expected.X.toarray(), rtol=1e-4, atol=1e-5)


def overlap_with_seurat_v3(adata, n_genes):
    sc.pp.filter_genes(adata, min_cells=3)
    ranked = sc.pp.highly_variable_genes(
        adata, flavor="seurat_v3", n_top_genes=n_genes, inplace=False
    )
    ours = np.argsort(-standardised_variance(sparse.csr_array(adata.X)))[:n_genes]
    return ranked["highly_variable"].to_numpy()[ours].mean()


def test_variable_genes_match_scanpy():
    assert overlap_with_seurat_v3(td.simulate(side=20, n_genes=2000), 400) > 0.97


def test_outlying_counts_are_capped_as_in_scanpy():
    adata = td.simulate(side=20, n_genes=1000)
    counts = adata.X.toarray()
    counts[np.arange(40), np.arange(40)] = 3000
    adata.X = sparse.csr_matrix(counts)
    expected = sc.pp.highly_variable_genes(adata, flavor="seurat_v3", inplace=False)
    found = standardised_variance(sparse.csr_array(adata.X))
    np.testing.assert_allclose(found, expected["variances_norm"], rtol=0.15)


def test_variable_genes_match_scanpy_on_real_counts(data):
    assert overlap_with_seurat_v3(td.read(data / "dlpfc/151673"), 3000) > 0.97


def test_genes_seen_nowhere_are_refused():
    counts = sparse.csr_array(np.eye(5, dtype=np.float32))
    with pytest.raises(td.InputError, match="No gene is seen in 3 spots"):
        paper_features(counts, pd.Index(list("abcde")))


@pytest.mark.parametrize("shape", [(900, 50), (50, 900), (800, 900)])
def test_every_route_to_principal_components_matches_scikit_learn(shape):
    rng = np.random.default_rng(0)
    rates = (rng.random((shape[0], 4)) * [8, 6, 4, 3]) @ rng.random((4, shape[1])) ** 4
    counts = rng.poisson(rates).astype(np.float32)
    matrix = sparse.csr_array(counts)
    found = principal_components(matrix, 4, rng).transform(matrix)
    expected = PCA(4, svd_solver="full").fit_transform(counts)
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=5e-3 * np.abs(expected).max())


@given(st.integers(0, 999), st.integers(1, 3), st.booleans())
def test_filtered_axes_are_those_of_the_dense_product(seed, n_groups, is_sparse):
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=90)
    signal = (rng.normal(size=(90, 3)) * [40, 20, 10]) @ rng.normal(size=(3, 60))
    values = (signal + rng.normal(size=(90, 60)) + 50 * groups[:, None]).astype(np.float32)
    row_filter = np.eye(90) + rng.random((90, 90)) * (rng.random((90, 90)) < 0.05)
    centred = values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()
    expected = PCA(3, svd_solver="full").fit(row_filter @ centred).components_
    layout = sparse.csr_array if is_sparse else np.asarray
    start = rng.normal(size=(60, 20))
    found = filtered_axes(layout(values), aslinearoperator(row_filter), start, 3, groups)
    np.testing.assert_allclose(np.abs(expected @ found), np.eye(3), atol=0.01)
