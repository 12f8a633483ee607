"""Simulated sections and files for the tests."""

import gzip
import json

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from PIL import Image
from scipy import io, sparse
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import tissuedomains as td
from tissuedomains.cli.app import app
from tissuedomains.datasets.simulation import MARGIN, hexagonal_grid, simulate_counts


def command(*arguments):
    return CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)


def labels(adata, n_domains, **settings):
    return td.find_domains(adata, n_domains, copy=True, **settings).obs["domain"]


def ari(first, second):
    return adjusted_rand_score(np.asarray(first, str), np.asarray(second, str))


def grid(side=30):
    """Coordinates, and the same from 0 to 1."""
    coordinates = hexagonal_grid(side)
    return coordinates, (coordinates - MARGIN) / (np.ptp(coordinates, axis=0) + 1e-6)


def counted(coordinates, groups, n_genes=200, depth=900, seed=0):
    adata = AnnData(simulate_counts(groups, n_genes, depth, np.random.default_rng(seed)))
    adata.obs_names = [f"spot{number}" for number in range(len(groups))]
    adata.obsm["spatial"] = coordinates
    return adata


def cohort(layers, *, changed=(), batch=0.5, side=22, n_genes=400, seed=0):
    """A section for each function from places to domains, each with a strong batch effect.

    In the sections numbered in `changed`, domain 2 has three times as much of the first 50 genes.
    """
    rng, (coordinates, places) = np.random.default_rng(seed), grid(side)
    profiles = np.tile(rng.lognormal(0, 0.8, n_genes), (8, 1))
    for profile in profiles:
        profile[rng.choice(np.arange(50, n_genes), 25, replace=False)] *= 3
    sections = []
    for number, layout in enumerate(layers):
        truth, own = layout(places), profiles * rng.lognormal(0, batch, n_genes)
        own[2, :50] *= 3 if number in changed else 1
        depths = rng.uniform(600, 2400) * rng.lognormal(0, 0.3, (len(truth), 1))
        rates = own[truth] / own[truth].sum(axis=1, keepdims=True) * depths
        adata = AnnData(sparse.csr_matrix(rng.poisson(rates), dtype=np.float32))
        adata.obs_names = [f"spot{spot}" for spot in range(len(truth))]
        adata.var_names = [f"gene{gene}" for gene in range(n_genes)]
        adata.obsm["spatial"], adata.obs["truth"] = coordinates, truth
        sections.append(adata)
    return sections


def layered(bend=1.0):
    return lambda places: (places[:, 1] ** bend * 4).astype(int)


def with_island(places):
    return np.where(np.hypot(*(places - 0.5).T) < 0.2, 4, layered()(places))


def pooled_ari(sections, key="domain"):
    spots = pd.concat([one.obs for one in sections])
    return ari(spots[key], spots["truth"])


def painted(coordinates, values, noise=0.1, seed=0):
    """Rows × columns × channels, in which each pixel has its nearest spot's values."""
    width, height = (coordinates.max(axis=0) + MARGIN).astype(int)
    pixels = np.mgrid[:height, :width][::-1].reshape(2, -1).T
    image = values[KDTree(coordinates).query(pixels)[1]].reshape(height, width, -1)
    return (image + np.random.default_rng(seed).normal(0, noise, image.shape)).astype(np.float32)


def positions_table(adata):
    x, y = adata.obsm["spatial"].T
    columns = {"barcode": adata.obs_names, "in_tissue": 1, "array_row": 0, "array_col": 0}
    table = pd.DataFrame(columns | {"pxl_row_in_fullres": y, "pxl_col_in_fullres": x})
    return table.sample(frac=1, random_state=0)


def write_h5(adata, path):
    counts = sparse.csr_matrix(adata.X)
    types = adata.var.get("feature_types", ["Gene Expression"] * adata.n_vars)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(counts, name).astype(np.int32)
        file["matrix/shape"] = counts.shape[::-1]
        file["matrix/barcodes"] = np.array(adata.obs_names, "S")
        file["matrix/features/id"] = file["matrix/features/name"] = np.array(adata.var_names, "S")
        file["matrix/features/feature_type"] = np.array(types, "S")


def write_mtx(adata, folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(adata.X.T).astype(int))
    features = pd.DataFrame({0: adata.var_names, 1: adata.var_names, 2: "Gene Expression"})
    for name, table in (("barcodes", adata.obs_names.to_frame()), ("features", features)):
        table.to_csv(folder / f"{prefix}{name}.tsv.gz", sep="\t", header=False, index=False)


def write_space_ranger(adata, folder):
    spatial = folder / "spatial"
    spatial.mkdir(parents=True)
    write_h5(adata, folder / "filtered_feature_bc_matrix.h5")
    positions_table(adata).to_csv(spatial / "tissue_positions.csv", index=False)
    for record in adata.uns.get("spatial", {}).values():
        (spatial / "scalefactors_json.json").write_text(json.dumps(record["scalefactors"]))
        Image.fromarray(record["images"]["hires"]).save(spatial / "tissue_hires_image.png")
    return folder
