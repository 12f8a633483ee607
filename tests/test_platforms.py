"""Each platform's files: simulated in the maker's layout, and real where there is a sample."""

import gzip
import json

import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from anndata import AnnData
from builders import ari, command, counted, positions_table, write_h5
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tissuedomains as td
from tissuedomains.readers import molecules, tables
from tissuedomains.readers.bins import binned
from tissuedomains.readers.section import sample_name


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    adata = counted(rng.random((300, 2)).round(4) * 200, rng.integers(2, size=300), 20, 30)
    adata.var_names = [f"g{number}" for number in range(20)]
    return adata


def assert_same_cells(found, expected):
    assert found.var_names.tolist() == expected.var_names.tolist()
    assert (found.X != expected.X).nnz == 0
    np.testing.assert_allclose(found.obsm["spatial"], expected.obsm["spatial"], atol=1e-6)


def places(adata, x, y):
    return pd.DataFrame(adata.obsm["spatial"], columns=[x, y])


@pytest.mark.parametrize("name", ["cells.parquet", "cells.csv.gz"])
def test_xenium(cells, tmp_path, name):
    types = ["Gene Expression"] * 18 + ["Negative Control Probe", "Deprecated Codeword"]
    cells.var["feature_types"] = types
    write_h5(cells, tmp_path / "cell_feature_matrix.h5")
    table = places(cells, "x_centroid", "y_centroid").assign(cell_id=cells.obs_names)[::-1]
    if name == "cells.parquet":
        table.assign(cell_id=table["cell_id"].str.encode("ascii")).to_parquet(tmp_path / name)
    else:
        table.to_csv(tmp_path / name, index=False)
    for path in (tmp_path, tmp_path / "cell_feature_matrix.h5"):
        assert_same_cells(found := td.read(path), cells[:, :18])
        assert sample_name(path) == tmp_path.name
    td.find_domains(found, 2)
    assert td.measure_domains(found).unit == "µm"


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_merscope_keeps_every_digit_of_an_id(cells, tmp_path, style, monkeypatch):
    monkeypatch.setitem(tables.table_parts.__kwdefaults__, "n_cells", 2000)
    ids = pd.Index([str(1128247002301012490 + number) for number in range(300)])
    counts = cells.to_df().assign(**{"Blank-1": 3}).set_axis(ids.rename("cell"))
    counts.to_csv(tmp_path / "cellpose_cell_by_gene.csv", **style)
    table = places(cells, "center_x", "center_y").set_axis(ids.rename("EntityID"))
    table[::-1].to_csv(tmp_path / "cellpose_cell_metadata.csv", **style)
    assert_same_cells(found := td.read(tmp_path), cells)
    assert found.obs_names.equals(ids)
    table[:100].to_csv(tmp_path / "cellpose_cell_metadata.csv", **style)
    with pytest.raises(td.InputError, match="lacks 200 of the 300 cells"):
        td.read(tmp_path)


def test_cosmx_cells_are_numbered_within_fields(cells, tmp_path):
    ids = pd.DataFrame({"fov": np.arange(300) // 100 + 1, "cell_ID": np.arange(300) % 100 + 1})
    controls = {"NegPrb1": 1, "Negative10": 1, "SystemControl2": 1}
    counts = ids.join(cells.to_df().reset_index(drop=True)).assign(**controls)
    pd.concat([counts[:1].assign(cell_ID=0), counts]).to_csv(
        tmp_path / "S1_exprMat_file.csv.gz", index=False
    )
    table = ids.join(places(cells, "CenterX_global_px", "CenterY_global_px")).assign(cell_id="c_1")
    table[::-1].to_csv(tmp_path / "S1_metadata_file.csv.gz", index=False)
    assert_same_cells(found := td.read(tmp_path), cells)
    assert found.obs_names[100] == "2_1"


def test_control_probes_in_an_anndata_are_no_genes(cells):
    cells.var_names = ["Blank-12", "NegPrb3", "NegControlProbe_00042", *cells.var_names[3:]]
    td.find_domains(cells, 2)
    assert cells.uns["domain"]["modalities"]["rna"]["features"] == 17
    assert set(td.find_markers(cells)["feature"]) == set(cells.var_names[3:])


@pytest.mark.parametrize("name", ["chip.tissue.gef", "chip.gem.gz", "chip_bin1.tsv"])
def test_stereo_seq_molecules_are_summed_into_bins(tmp_path, name, monkeypatch):
    monkeypatch.setattr(molecules, "ROWS_AT_A_TIME", 700)
    rng = np.random.default_rng(0)
    columns = {"geneID": np.sort(rng.choice(["Actb", "NA", "Gfap"], 3000))}
    columns |= {"x": rng.integers(400, size=3000), "y": rng.integers(300, size=3000)}
    table = pd.DataFrame(columns | {"MIDCount": rng.integers(1, 200, 3000)})
    if name.endswith(".gef"):
        with h5py.File(tmp_path / name, "w") as file:
            kinds = [("x", "i4"), ("y", "i4"), ("count", "u1")]
            file["geneExp/bin1/expression"] = np.rec.fromarrays(table.to_numpy().T[1:], kinds)
            sizes = table.groupby("geneID").size()
            listed = [sizes.index, sizes.cumsum() - sizes, sizes]
            kinds = [("gene", "S32"), ("offset", "u4"), ("count", "u4")]
            file["geneExp/bin1/gene"] = np.rec.fromarrays(listed, kinds)
    else:
        text = "#FileFormat=GEMv0.1\n#BinSize=1\n" + table.to_csv(sep="\t", index=False)
        (tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(text.encode()))
    found = td.read(tmp_path / name, bin_size=20)
    expected = table.pivot_table(
        "MIDCount", [table["y"] // 40, table["x"] // 40], "geneID", "sum", 0
    )
    np.testing.assert_array_equal(found.to_df()[expected.columns], expected)
    np.testing.assert_array_equal(
        found.obsm["spatial"][:, ::-1], 40 * np.array([*expected.index]) + 20
    )


def write_hd(folder):
    """Bins of 8 µm, the same summed to 16 µm, and cells. A pixel is half a micron."""
    centres = np.mgrid[:24, :24].reshape(2, -1).T * 16.0 + 8
    fine = counted(centres, (centres[:, 1] > 190).astype(int), 30, 60)
    for name, adata in (("008", fine), ("016", binned(fine, 16, 0.5))):
        (spatial := folder / f"binned_outputs/square_{name}um/spatial").mkdir(parents=True)
        write_h5(adata, spatial.parent / "filtered_feature_bc_matrix.h5")
        positions_table(adata).to_parquet(spatial / "tissue_positions.parquet")
        (spatial / "scalefactors_json.json").write_text('{"microns_per_pixel": 0.5}')
    cells = fine[:50].copy()
    cells.obs_names = [f"cellid_{number:09d}-1" for number in range(1, 51)]
    (folder / "segmented_outputs").mkdir()
    write_h5(cells, folder / "segmented_outputs/filtered_feature_cell_matrix.h5")
    features = [
        {"geometry": shapely.Point(xy).buffer(5, 2).__geo_interface__, "properties": {"cell_id": n}}
        for n, xy in enumerate(cells.obsm["spatial"], start=1)
    ]
    outlines = {"type": "FeatureCollection", "features": features[::-1]}
    (folder / "segmented_outputs/cell_segmentations.geojson").write_text(json.dumps(outlines))
    return fine, cells


def test_visium_hd_bins_and_cells(tmp_path):
    fine, cells = write_hd(tmp_path)
    assert_same_cells(td.read(tmp_path), fine)
    assert [td.read(tmp_path, bin_size=size).n_obs for size in (8, 16, 24, 32)] == [
        576,
        144,
        64,
        36,
    ]
    assert_same_cells(td.read(tmp_path, bin_size="cells"), cells)
    assert_same_cells(td.read(tmp_path / "segmented_outputs"), cells)
    with pytest.raises(td.InputError, match=r"bins of \[8, 16\]"):
        td.read(tmp_path, bin_size=10)
    command(
        "run", tmp_path, "--bin-size", 16, "--domains", 2, "--labels-only", "-o", tmp_path / "o"
    )
    table = pd.read_csv(tmp_path / "o/domains.csv")
    assert ari(table["domain"], table["y"] > 190) == 1


@given(st.integers(0, 99), st.floats(8, 60))
def test_binning_keeps_every_count_in_its_square(seed, side):
    rng = np.random.default_rng(seed)
    adata = AnnData(rng.poisson(2, (400, 3)), obsm={"spatial": rng.normal(0, 10, (400, 2))})
    found = binned(adata, side, 1.0)
    squares = [*((adata.obsm["spatial"] // side + 0.5) * side).T[::-1]]
    expected = pd.DataFrame(adata.X).groupby(squares).sum()
    np.testing.assert_array_equal(found.X.toarray(), expected)
    np.testing.assert_allclose(found.obsm["spatial"][:, ::-1], [*expected.index])


def test_binned_cells_join_spots(tmp_path):
    """The cells of one tissue, and their sums in squares as another platform would see it."""
    rng = np.random.default_rng(0)
    cells = counted(xy := rng.random((9000, 2)) * 1600, (xy[:, 1] // 540).astype(int), 60, 40)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells.obsm["spatial"] = xy + np.array([50, 0])
    binned(cells, 100, 1.0).write_h5ad(tmp_path / "spots.h5ad")
    run = ["run", tmp_path / "cells.h5ad", tmp_path / "spots.h5ad", "-o", tmp_path / "out"]
    run += ["--domains", 3, "--labels-only", "--coordinate-unit", "micron"]
    assert "--bin-size" in command(*run).stderr
    assert command(*run, "--bin-size", 100).exit_code == 0
    table = pd.read_csv(tmp_path / "out/domains.csv")
    assert ari(table["domain"], table["y"] // 540) > 0.8


@pytest.mark.filterwarnings("ignore:.*[zZ]arr")
def test_a_spatialdata_store_takes_the_centres_of_its_shapes(cells, tmp_path):
    store, table = tmp_path / "store.zarr", AnnData(sparse.csr_matrix(cells.X), var=cells.var)
    table.obs["element"], table.obs["instance"] = np.repeat(["a", "b"], 150), np.arange(300) % 150
    table.uns["spatialdata_attrs"] = {"region_key": "element", "instance_key": "instance"}
    table.write_zarr(store / "tables/table")
    for name, own in zip("ab", np.split(cells.obsm["spatial"], 2), strict=True):
        (store / "shapes" / name).mkdir(parents=True)
        shapes = pd.DataFrame({"geometry": shapely.to_wkb(shapely.buffer(shapely.points(own), 2))})
        shapes[::-1].to_parquet(store / "shapes" / name / "shapes.parquet")
    assert_same_cells(found := td.read(store), cells)
    assert found.obs["library_id"].tolist() == table.obs["element"].tolist()
    table.write_zarr(store / "tables/other")
    with pytest.raises(td.InputError, match="Give one as the input"):
        td.read(store)
    assert_same_cells(td.read(store / "tables/other"), cells)


@pytest.mark.parametrize(
    ("name", "n_cells", "first", "place"),
    [
        ("xenium", 526, "jcccmpde-1", (1303.904, 1345.705)),
        ("merscope", 1058, "112824700230101249", (6765.249, 1195.873)),
        ("cosmx", 27, "1_367", (171619, 12121.667)),
    ],
)
def test_real_samples(data, tmp_path, name, n_cells, first, place):
    adata = td.read(data / "formats" / name)
    assert adata.obs_names.nunique() == n_cells
    assert not adata.var_names.str.contains("Blank|Neg|Codeword").any()
    assert adata[first].obsm["spatial"][0].tolist() == pytest.approx(place, abs=1e-3)
    command("run", data / "formats" / name, "--domains", 2, "--labels-only", "-o", tmp_path)
    assert pd.read_csv(tmp_path / "domains.csv")["domain"].nunique() == 2


@pytest.mark.parametrize("name", ["if_ovarian_spatial_only", "hd_visiumio"])
def test_real_samples_without_counts_are_parsed_and_refused(data, tmp_path, name):
    assert td.read(data / "formats/spaceranger" / name).n_obs
    assert "no counts" in command("run", data / "formats/spaceranger" / name, "-o", tmp_path).stderr
