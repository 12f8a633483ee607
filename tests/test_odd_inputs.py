"""Inputs under names and in layouts that no list of usual names foresees. All are simulated."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import tissuedomains as td
from tissuedomains.cohort.exclusion import mitochondrial_share, without_genes
from tissuedomains.cohort.sections import as_stated
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.readers import spots
from tissuedomains.readers.positions import POSITION_COLUMNS
from tissuedomains.readers.samples import rows_by_sample, sample_column

GRID = np.indices((15, 15)).reshape(2, -1).T.astype(float)
N = len(GRID)
RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(RNG.poisson(0.7, (N, 40))).add_prefix("Gene")
PLACES = pd.DataFrame(GRID + 0.25, columns=["x", "y"])
IDS = RNG.permutation(N) + 1


def stack(*parts, **columns):
    obs = pd.DataFrame({name: np.repeat(values, N) for name, values in columns.items()})
    return AnnData(obs=obs.rename(index=str), obsm={"spatial": np.vstack(parts)})


def as_r_writes(table, path):
    table.set_axis(range(1, len(table) + 1)).to_csv(path)
    return path


def fitted(adata, assay="auto"):
    found = measurements_in(adata, assay, td.Progress())
    return {assay: list(one.names) for assay, one in found.items()}


@pytest.mark.parametrize("name", ["section", "mouse", "anything"])
@pytest.mark.parametrize("shift", [(12, 12), (11.2, 10.1), (6, 5)])
def test_grids_that_overlap_a_little_are_sections(name, shift):
    assert sample_column(stack(GRID, GRID + shift, **{name: ["a", "b"]})).name == name


def test_columns_that_name_sections_only_together():
    adata = stack(*[GRID] * 4, slide=list("aabb"), area=["A1", "B1"] * 2)
    rows = rows_by_sample(adata, sample_column(adata).name)
    assert {name: own[0] for name, own in rows.items()} == {
        "a_A1": 0, "a_B1": N, "b_A1": 2 * N, "b_B1": 3 * N
    }  # fmt: skip


def test_a_column_of_regions_that_could_be_a_stack_is_refused():
    parts = np.random.default_rng(1).uniform(size=(2, N, 2))
    with pytest.raises(td.InputError, match="--sample-key region"):
        sample_column(stack(*parts, region=["a", "b"]))


def test_optical_planes_are_not_sections():
    planes = GRID + np.random.default_rng(1).uniform(-0.3, 0.3, (2, N, 2))
    assert sample_column(stack(*planes, ZSlice=[2, 5])) is None


def test_genes_are_left_out_however_r_spelled_them():
    names = ["mt.Co1", "HLA.DRA", "X7SK", "Actb"]
    adata = AnnData(pd.DataFrame([[1, 1, 1, 5]], ["spot"], names))
    found = measurements_in(adata, "auto", progress := td.Progress())
    assert mitochondrial_share(found["rna"]).tolist() == [1 / 8]
    assert list(without_genes(found, ("MT-*", "HLA-DRA", "7SK"), progress)["rna"].names) == ["Actb"]


def test_notes_say_what_was_made_of_a_column():
    adata = td.simulate(side=12, n_genes=20, depth=500)
    x = adata.obsm["spatial"][:, 0]
    adata.obs["section"] = x > np.median(x)
    td.find_domains(adata, 2, use_image=False, progress=(progress := td.Progress()))
    assert any("parts of one section" in note for note in progress.notes)
    rows_by_sample(stack(GRID, GRID, cut=[1, 2]), None, progress := td.Progress())
    rows_by_sample(stack(GRID, GRID, sample=[1, 2]), None, progress)
    (note,) = progress.notes
    assert "'cut' were taken for 2 sections" in note


@pytest.mark.parametrize(("stated", "used"), [("spatial", "global"), ("own", "own")])
def test_the_fit_and_the_figures_take_the_same_coordinates(stated, used):
    adata = stack(GRID, GRID + 0.1, fov=[1, 2])
    adata.obsm["global"], adata.obsm["own"] = np.vstack([GRID, GRID + 20]), np.vstack([GRID] * 2)
    in_the_fit = spots.coordinates(as_stated(adata, None, stated))
    adata.uns["domain"] = {"format_version": 1, "settings": {"spatial_key": stated}}
    np.testing.assert_array_equal([in_the_fit, spots.coordinates(adata)], [adata.obsm[used]] * 2)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Woche", 12),
        ("Gene", (COUNTS > 0).sum(axis=1)),
        ("Gesamt", COUNTS.sum(axis=1)),
        ("Nr", IDS),
        ("DAPI", RNG.integers(200, 300, N)),
        ("expert_call", RNG.integers(0, 5, N)),
    ],
)
def test_metadata_in_whole_numbers_under_any_name(tmp_path, name, values):
    table = PLACES.assign(**{name: values}).join(COUNTS)
    table.rename(index="c{}".format).to_csv(tmp_path / "all.csv")
    assert list(td.read(tmp_path / "all.csv").var_names) == list(COUNTS)


@pytest.mark.parametrize("is_last", [False, True])
def test_numbered_cells_under_any_name_win_over_row_numbers(tmp_path, is_last):
    ids = pd.DataFrame({"Zelle": IDS})
    counts = as_r_writes(COUNTS.join(ids) if is_last else ids.join(COUNTS), tmp_path / "c.csv")
    adata = td.read(counts, coordinates=as_r_writes(ids.join(PLACES)[::-1], tmp_path / "p.csv"))
    assert (list(adata.obs_names), list(adata.var_names)) == (list(map(str, IDS)), list(COUNTS))
    np.testing.assert_array_equal(adata.obsm["spatial"], PLACES)


@pytest.mark.parametrize("name", ["cell", "X"])
def test_merscope_files_that_went_through_r(tmp_path, name):
    ids = pd.DataFrame({name: IDS * 1000})
    counts = ids.join(COUNTS).assign(notes=["fold", *[None] * (N - 1)])
    as_r_writes(counts, tmp_path / "cell_by_gene.csv")
    as_r_writes(ids.join(PLACES.add_prefix("center_"))[::-1], tmp_path / "cell_metadata.csv")
    adata = td.read(tmp_path)
    assert list(adata.var_names) == list(COUNTS)
    np.testing.assert_array_equal(adata.obsm["spatial"], PLACES)


def test_a_table_of_nothing_but_descriptions_is_fitted_if_it_is_called_precomputed(tmp_path):
    PLACES.assign(area=RNG.random(N), solidity=RNG.random(N)).to_csv(tmp_path / "shapes.csv")
    adata = td.read(tmp_path / "shapes.csv")
    assert (fitted(adata), fitted(adata, "precomputed")) == (
        {},
        {"precomputed": ["area", "solidity"]},
    )


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_a_list_of_molecules_that_was_saved_again(tmp_path, separator):
    rows = {"MIDCount": [1, 2, 4], "y": [0, 1, 90], "x": [3, 4, 5], "geneID": ["A", "A ", "B"]}
    pd.DataFrame(rows).to_csv(tmp_path / "chip.csv", sep=separator, index=False, quoting=1)
    assert td.read(tmp_path / "chip.csv").to_df().to_dict("list") == {"A": [3, 0], "B": [0, 4]}


def test_a_cosmx_protein_panel_in_an_anndata():
    names = ["CD3", "CD4", "CD8", "IgD", "Ms IgG1", "Rb IgG", "Channel-DNA", "SMA"]
    adata = AnnData(pd.DataFrame(RNG.lognormal(3, 1, (N, 8)), list(map(str, range(N))), names))
    assert fitted(adata) == {"protein": ["CD3", "CD4", "CD8", "IgD", "SMA"]}


def test_another_samples_positions_are_refused_as_coordinates(tmp_path):
    barcodes = pd.Index([f"AAAC{number}-1" for number in range(N)])
    AnnData(COUNTS.set_axis(barcodes)[:150]).write_h5ad(counts := tmp_path / "counts.h5ad")
    table = pd.DataFrame(np.hstack([GRID] * 2).astype(int), barcodes, POSITION_COLUMNS[2:])
    table.insert(0, "in_tissue", (np.arange(N) < 160).astype(int))
    table.to_csv(positions := tmp_path / "positions.csv", index_label="barcode")
    assert td.read(counts, coordinates=positions).n_obs == 150
    table.assign(in_tissue=table["in_tissue"].to_numpy()[::-1]).to_csv(positions, header=False)
    with pytest.raises(td.InputError, match="another sample's"):
        td.read(counts, coordinates=positions)
