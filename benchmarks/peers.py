"""Run a peer on one section, in the peers' own environment.

python peers.py nichepca|harmony|banksy INPUT N_DOMAINS spots|cells SEED OUTPUT.csv

`harmony` is NichePCA on a folder of sections.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc

MCLUST = """
suppressMessages(library(mclust)); a <- commandArgs(TRUE); set.seed(as.integer(a[3]))
fit <- Mclust(as.matrix(read.table(a[1])), as.integer(a[2]), "EEE", verbose = FALSE)
cat(fit$classification)
"""


def read(path: Path) -> sc.AnnData:
    if path.is_dir():
        adata = sc.read_10x_h5(path / "filtered_feature_bc_matrix.h5")
        places = pd.read_csv(path / "spatial/tissue_positions_list.csv", header=None, index_col=0)
        adata.obsm["spatial"] = places.loc[adata.obs_names, [5, 4]].to_numpy(float)
    else:
        adata = sc.read_h5ad(path)
    adata.var_names_make_unique()
    adata.X = adata.X.astype(np.float32)
    return adata


def variable(adata: sc.AnnData, n_genes: int) -> sc.AnnData:
    if adata.n_vars > n_genes:
        sc.pp.filter_genes(adata, min_cells=3)
        sc.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=n_genes, subset=True)
    return adata


def nichepca(path: Path, n_domains: int, cells: bool, seed: int) -> pd.Series:
    import nichepca
    from sklearn.cluster import KMeans

    adata = variable(read(path), 3000)
    nichepca.wf.nichepca(adata, knn=25 if cells else 6, n_comps=min(30, adata.n_vars - 1))
    labels = KMeans(n_domains, random_state=seed).fit_predict(adata.obsm["X_npca"])
    return pd.Series(labels, adata.obs_names)


def harmony(path: Path, n_domains: int, cells: bool, seed: int) -> pd.Series:
    import nichepca
    from sklearn.cluster import KMeans

    sections = {folder.name: read(folder) for folder in sorted(path.iterdir())}
    adata = variable(sc.concat(sections, label="sample", index_unique="-"), 3000)
    del sections
    nichepca.wf.nichepca(adata, knn=25 if cells else 6, sample_key="sample")
    labels = KMeans(n_domains, random_state=seed).fit_predict(adata.obsm["X_npca"])
    return pd.Series(labels, adata.obs_names)


def banksy(path: Path, n_domains: int, cells: bool, seed: int) -> pd.Series:
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy
    from scipy.spatial import KDTree
    from scipy.stats import mode
    from sklearn.decomposition import PCA

    adata = variable(read(path), 2000)
    sc.pp.normalize_total(adata)
    adata.obs[["x", "y"]] = adata.obsm["spatial"] = np.asarray(adata.obsm["spatial"], float)
    plots = dict.fromkeys(("plt_edge_hist", "plt_nbr_weights", "plt_theta"), False)
    weights = initialize_banksy(adata, ("x", "y", "spatial"), 15 if cells else 18, **plots)
    matrix = generate_banksy_matrix(adata, weights, [0.8 if cells else 0.2], 1, verbose=False)[1]
    scores = PCA(20, random_state=seed).fit_transform(np.nan_to_num(np.asarray(matrix.X)))
    labels = shared_covariance_mixture(scores, n_domains, seed)
    voters = KDTree(adata.obsm["spatial"]).query(adata.obsm["spatial"], 7)[1]
    return pd.Series(mode(labels[voters], axis=1).mode, adata.obs_names)


def shared_covariance_mixture(scores: np.ndarray, n_domains: int, seed: int) -> np.ndarray:
    """R's mclust, as BANKSY's authors use, or the same model in scikit-learn without R."""
    if not shutil.which("Rscript"):
        from sklearn.mixture import GaussianMixture

        model = GaussianMixture(n_domains, covariance_type="tied", random_state=seed)
        return model.fit_predict(scores.astype(float))
    with tempfile.NamedTemporaryFile() as table:
        np.savetxt(table.name, scores)
        command = ["Rscript", "-e", MCLUST, table.name, str(n_domains), str(seed)]
        return np.array(subprocess.check_output(command).split(), int)


if __name__ == "__main__":
    peer, source, count, unit, seed, output = sys.argv[1:]
    method = {"nichepca": nichepca, "harmony": harmony, "banksy": banksy}[peer]
    domains = method(Path(source), int(count), unit == "cells", int(seed))
    domains.rename("domain").rename_axis("barcode").to_csv(output)
