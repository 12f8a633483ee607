"""Large sections and cohorts, simulated from a real section of cortex.

A simulated cell takes its layer from the nearest real spot, and draws its molecules from a random
real spot of that layer. A disc holding 0.5% of the cells is a domain of its own.
"""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

import tissuedomains as td

RARE_SHARE = 0.005
RARE = "rare"
CELLS_AT_A_TIME = 100_000
ISLAND = "island"
ISLAND_SIZES, ISLAND_SHARE, ISLAND_PURITY = (20, 200), 0.02, 0.85
CELL_TYPES, MARKERS, MARKER_SHARE = 12, 15, 0.5
CLUMP, SPILL = 3, 0.2


def cortex(data: Path, name: str = "151673") -> anndata.AnnData:
    adata = td.read(data / "dlpfc" / name, images=False)
    layers = pd.read_csv(data / "dlpfc" / name / "annotation.csv", index_col=0)["annotation"]
    adata.obs["layer"] = layers.reindex(adata.obs_names).astype("category")
    return adata[adata.obs["layer"].notna(), ~adata.var_names.str.startswith("MT-")].copy()


def panel(real: anndata.AnnData, n_genes: int) -> anndata.AnnData:
    """The most overdispersed genes, as a designed panel would have."""
    counts = real.X.toarray()
    counts *= np.median(counts.sum(axis=1)) / counts.sum(axis=1, keepdims=True)
    excess = counts.var(axis=0) / (counts.mean(axis=0) + 0.2)
    chosen = real[:, np.sort(np.argsort(-excess)[:n_genes])]
    return chosen[np.ravel(chosen.X.sum(axis=1)) >= 100].copy()


def places_on(real: anndata.AnnData, count: int, rng, *, on_grid: bool) -> tuple:
    """Coordinates on the real tissue, in its pixels, and the nearest real spot of each."""
    spots = real.obsm["spatial"].astype(float)
    tree, low, size = KDTree(spots), spots.min(axis=0), np.ptp(spots, axis=0)
    reach = np.median(tree.query(spots, 2)[0][:, 1])
    covered = (tree.query(low + size * rng.random((20_000, 2)))[0] < reach).mean()
    n_tried = int(1.02 * count / covered)
    if on_grid:
        step = np.sqrt(size.prod() / n_tried)
        places = low + np.mgrid[0 : size[0] : step, 0 : size[1] : step].reshape(2, -1).T
    else:
        places = low + size * rng.random((n_tried, 2))
    distances, nearest = tree.query(places, workers=-1)
    kept = rng.permutation(np.flatnonzero(distances < reach)[:count])
    return places[kept], nearest[kept]


def section(
    real: anndata.AnnData, count: int, depth: float, n_genes: int, *, on_grid: bool = False
) -> anndata.AnnData:
    """`depth` is the median count. Genes beyond the real ones hold a tenth of the molecules."""
    rng = np.random.default_rng(0)
    places, nearest = places_on(real, count, rng, on_grid=on_grid)
    layers = real.obs["layer"].cat.codes.to_numpy()
    centre = np.median(real.obsm["spatial"][layers == 2], axis=0)
    distances = np.linalg.norm(places - centre, axis=1)
    is_rare = distances < np.quantile(distances, RARE_SHARE)
    by_layer, sizes = np.argsort(layers), np.bincount(layers)
    own = layers[nearest]
    donors = by_layer[(np.cumsum(sizes) - sizes)[own] + rng.integers(sizes[own])]
    molecules = np.repeat(real.X.indices, real.X.data.astype(int))
    totals = np.ravel(real.X.sum(axis=1)).astype(int)
    starts, markers = np.cumsum(totals) - totals, rng.choice(real.n_vars, 20, replace=False)
    parts = []
    for first in range(0, len(places), CELLS_AT_A_TIME):
        spots, rare = (one[first : first + CELLS_AT_A_TIME] for one in (donors, is_rare))
        depths = rng.poisson(depth * rng.lognormal(0, 0.7, len(spots)))
        cells = np.repeat(np.arange(len(spots), dtype=np.int32), depths)
        genes = molecules[starts[spots][cells] + rng.integers(totals[spots][cells])]
        if n_genes > real.n_vars:
            further = rng.random(len(genes)) < 0.1
            genes[further] = rng.integers(real.n_vars, n_genes, further.sum())
        marked = rare[cells] & (rng.random(len(genes)) < 0.15)
        genes[marked] = rng.choice(markers, marked.sum())
        ones = np.ones(len(genes), np.float32)
        parts.append(sparse.csr_matrix((ones, (cells, genes)), (len(spots), n_genes)))
    adata = anndata.AnnData(sparse.vstack(parts, "csr"), obsm={"spatial": places})
    names = [*real.obs["layer"].cat.categories, RARE]
    adata.obs["truth"] = pd.Categorical.from_codes(np.where(is_rare, len(names) - 1, own), names)
    return adata


def mixed_cells(real: anndata.AnnData, count: int, depth: float, seed: int = 0) -> anndata.AnnData:
    """Cells as hard as real ones: the layers differ only in their mix of the same cell types.

    Cells of a type come in small clumps, and a fifth of each cell's molecules are a neighbour's.
    Islands of 20 to 200 cells, mostly of a type of their own, are one more domain.
    """
    rng = np.random.default_rng(seed)
    places, nearest = places_on(real, count, rng, on_grid=False)
    tree, names = KDTree(places), [*real.obs["layer"].cat.categories, ISLAND]
    truth, island = real.obs["layer"].cat.codes.to_numpy()[nearest], len(names) - 1
    while np.mean(truth == island) < ISLAND_SHARE:
        size = round(np.exp(rng.uniform(*np.log(ISLAND_SIZES))))
        truth[tree.query(rng.choice(places), size)[1]] = island
    mixes = rng.dirichlet(np.full(CELL_TYPES, 0.5), len(names)).cumsum(axis=1)
    founders = KDTree(places[::CLUMP]).query(places)[1]
    types = (rng.random(founders.max() + 1)[founders, None] > mixes[truth, :-1]).sum(axis=1)
    types[(truth == island) & (rng.random(len(places)) < ISLAND_PURITY)] = CELL_TYPES
    depths = rng.poisson(depth * rng.lognormal(0, 0.7, len(places)))
    cells = np.repeat(np.arange(len(places), dtype=np.int32), depths)
    neighbours = tree.query(places, range(2, 6))[1][cells, rng.integers(4, size=len(cells))]
    sources = np.where(rng.random(len(cells)) < SPILL, neighbours, cells)
    markers = rng.choice(real.n_vars, (CELL_TYPES + 1, MARKERS))
    totals = np.ravel(real.X.sum(axis=0)).astype(float)
    genes = np.where(
        rng.random(len(cells)) < MARKER_SHARE,
        markers[types[sources], rng.integers(MARKERS, size=len(cells))],
        rng.choice(real.n_vars, len(cells), p=totals / totals.sum()),
    )
    ones = np.ones(len(genes), np.float32)
    counts = sparse.csr_matrix((ones, (cells, genes)), (len(places), real.n_vars))
    adata = anndata.AnnData(counts, obsm={"spatial": places})
    adata.obs["truth"] = pd.Categorical.from_codes(truth, names)
    return adata


def write_space_ranger(adata: anndata.AnnData, folder: Path, positions: str) -> None:
    """Compressed as Space Ranger does it. `positions` is the name of that file."""
    (folder / "spatial").mkdir(parents=True)
    packed = {"compression": "gzip", "compression_opts": 4, "shuffle": True}
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        for name, kind in (("data", np.int32), ("indices", np.int64), ("indptr", np.int64)):
            values = getattr(adata.X, name).astype(kind)
            chunks = (min(80_000, len(values)),)
            file.create_dataset(f"matrix/{name}", data=values, chunks=chunks, **packed)
        file["matrix/shape"] = adata.shape[::-1]
        file["matrix/barcodes"] = np.array(adata.obs_names, "S")
        file["matrix/features/id"] = file["matrix/features/name"] = np.array(adata.var_names, "S")
        file["matrix/features/feature_type"] = np.array(["Gene Expression"] * adata.n_vars, "S")
        file["matrix/features/genome"] = np.array(["simulated"] * adata.n_vars, "S")
    x, y = adata.obsm["spatial"].T
    columns = {"barcode": adata.obs_names, "in_tissue": 1, "array_row": 0, "array_col": 0}
    table = pd.DataFrame(columns | {"pxl_row_in_fullres": y, "pxl_col_in_fullres": x})
    if positions.endswith(".parquet"):
        table.to_parquet(folder / "spatial" / positions)
    else:
        table.to_csv(folder / "spatial" / positions, header=False, index=False)


def with_batch_effect(real: anndata.AnnData, seed: int) -> anndata.AnnData:
    """New counts around a real section's, with a depth and gene efficiencies of their own."""
    rng, adata = np.random.default_rng(seed), real.copy()
    rates = rng.uniform(0.7, 1.4) * rng.lognormal(0, 0.3, real.n_vars)[adata.X.indices]
    whole = np.floor(rates)
    extra = rng.binomial(adata.X.data.astype(int), rates - whole)
    adata.X.data = (adata.X.data * whole + extra).astype(np.float32)
    adata.X.eliminate_zeros()
    return adata
