"""Instruments' files that say where things are, or in what unit, in a place of their own."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import zarr
from anndata import AnnData
from builders import counted, positions_table, write_h5, write_mtx, write_space_ranger
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tissuedomains as td
from tissuedomains.readers import chunks, molecules
from tissuedomains.readers.bundled import bundled_picture, microns_per_unit
from tissuedomains.readers.positions import read_positions
from tissuedomains.readers.samples import rows_by_sample
from tissuedomains.readers.section import may_hold_samples, separate_inputs
from tissuedomains.readers.spatial_data import is_spatial_data, placed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*[zZ]arr")


@pytest.fixture
def spots():
    places = np.mgrid[:20, :20].reshape(2, -1).T * 10
    adata = counted(places, places[:, 0] // 100, 12, 600)
    adata.var_names = [f"g{number}" for number in range(12)]
    return adata


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(120, size=(2000, 2)), columns=["x", "y"])
    table.insert(0, "geneID", np.sort(rng.choice(["Actb", "Gfap", "NA"], 2000)))
    return table.assign(MIDCount=rng.integers(1, 9, 2000))


def write_gem(path, rows, **header):
    lines = "".join(f"#{name}={value}\r\n" for name, value in header.items())
    path.write_text(lines + rows.to_csv(sep="\t", index=False))
    return path


def write_gef(path, rows, **about):
    sizes = rows.groupby("geneID").size()
    with h5py.File(path, "w") as file:
        kinds = [("x", "i4"), ("y", "i4"), ("count", "u1")]
        file["geneExp/bin1/expression"] = np.rec.fromarrays(rows.to_numpy().T[1:], kinds)
        file["geneExp/bin1/expression"].attrs.update({k: [v] for k, v in about.items()})
        kinds = [("gene", "S32"), ("count", "u4")]
        file["geneExp/bin1/gene"] = np.rec.fromarrays([sizes.index, sizes], kinds)
    return path


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_df(), expected.to_df(), check_like=True)
    np.testing.assert_allclose(found.obsm["spatial"], expected.obsm["spatial"])


def test_stereo_seq_is_read_in_the_chips_coordinates(rows, tmp_path):
    on_chip = rows.assign(x=rows["x"] + 8010, y=rows["y"] + 35)
    expected = td.read(write_gem(tmp_path / "whole.gem", on_chip))
    assert expected.obsm["spatial"].min(axis=0).tolist() == [8025, 25]
    for path in (
        write_gem(tmp_path / "cut.gem", rows, OffsetX=8010, OffsetY=35),
        write_gef(tmp_path / "old.gef", rows, minX=8010, minY=35),
        write_gef(tmp_path / "new.gef", on_chip, minX=8010, minY=35),
    ):
        assert_same(td.read(path), expected)


def test_stereo_seq_bins_follow_the_chips_pitch(rows, tmp_path):
    pitches = {
        write_gef(tmp_path / "a.gef", rows, resolution=715): 0.715,
        write_gem(tmp_path / "a.gem", rows, **{"Stereo-seqChip": "DP8400013846TR_F5"}): 0.715,
        write_gem(tmp_path / "GSM1_DP8000012345.gem", rows): 0.85,
        write_gem(tmp_path / "V1_brain.gem", rows): 0.5,
    }
    for path, pitch in pitches.items():
        found = td.read(path, bin_size=10)
        assert microns_per_unit(found, found.obsm["spatial"]) == pitch
        np.testing.assert_allclose(np.diff(np.unique(found.obsm["spatial"][:, 0])) * pitch, 10)
    assert td.read(tmp_path / "V1_brain.gem", bin_size=60, microns_per_unit=1).n_obs == 4


def test_stereo_seq_cells(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(molecules, "ROWS_AT_A_TIME", 700)
    rows["CellID"] = rows["y"] // 8 * 15 + rows["x"] // 8
    counts = rows.pivot_table("MIDCount", "CellID", "geneID", "sum", 0)
    centres = rows.groupby("CellID")[["x", "y"]].mean().to_numpy()
    path = write_gem(tmp_path / "a.gem", rows, BinType="CellBin", BinSize="Cell", OffsetX=50)
    found = td.read(tmp_path)
    np.testing.assert_array_equal(found.to_df()[counts.columns], counts)
    np.testing.assert_allclose(found.obsm["spatial"], centres + np.array([50, 0]))
    assert td.read(path, bin_size=25).X.sum() == rows["MIDCount"].sum()

    rows["label"] = (rows.pop("CellID") + 1).mask(rows.index % 3 == 0, 0)
    found = td.read(write_gem(path, rows), bin_size="cells")
    assert found.X.sum() == rows["MIDCount"][rows["label"] > 0].sum()
    with pytest.raises(td.InputError, match="does not assign its molecules to cells"):
        td.read(write_gem(path, rows.iloc[:, :4]), bin_size="cells")

    with h5py.File(tmp_path / "a.cellbin.gef", "w") as file:
        file.attrs["offsetY"] = [7]
        file["cellBin/gene"] = np.array([b"A", b"B"], [("geneName", "S8")])
        kinds = [("x", "i4"), ("y", "i4"), ("geneCount", "u2")]
        file["cellBin/cell"] = np.array([(1, 2, 2), (30, 40, 1)], kinds)
        kinds = [("geneID", "u4"), ("count", "u2")]
        file["cellBin/cellExp"] = np.array([(0, 5), (1, 6), (1, 9)], kinds)
    found = td.read(tmp_path, bin_size="cells")
    assert found.X.toarray().tolist() == [[5, 6], [0, 9]]
    assert found.obsm["spatial"].tolist() == [[1, 9], [30, 47]]


def test_the_real_gem_file(data):
    (path,) = (data / "formats/stereoseq").iterdir()
    table, found = pd.read_csv(path, sep="\t", keep_default_na=False), td.read(path.parent)
    by_bin = table.groupby([table.y // 50, table.x // 50])["MIDCounts"].sum()
    np.testing.assert_array_equal(found.to_df().sum(axis=1), by_bin)
    by_gene = table.groupby("geneID")["MIDCounts"].sum()
    np.testing.assert_array_equal(found.to_df().sum()[by_gene.index], by_gene)


def write_xenium(adata, folder, **columns):
    write_h5(adata, folder / "cell_feature_matrix.h5")
    table = pd.DataFrame(adata.obsm["spatial"], columns=["x_centroid", "y_centroid"])
    table.assign(cell_id=adata.obs_names, **columns).to_parquet(folder / "cells.parquet")


@pytest.mark.parametrize("platform", ["Visium", "Visium HD", "Xenium", "Stereo-seq"])
def test_what_was_saved_into_an_instruments_folder_changes_nothing(spots, rows, tmp_path, platform):
    if platform.startswith("Visium"):
        write_space_ranger(spots, tmp_path / ("binned_outputs/square_008um" * ("HD" in platform)))
    elif platform == "Xenium":
        write_xenium(spots, tmp_path)
    else:
        write_gem(tmp_path / "chip.gem", rows)
    expected = td.read(tmp_path)
    spots[:50].copy().write_h5ad(tmp_path / "neurons.h5ad")
    if platform == "Visium":
        write_h5(spots[:50], tmp_path / "neurons_filtered_feature_bc_matrix.h5")
        positions_table(spots[:50]).to_csv(tmp_path / "tissue_positions.csv", index=False)
        Image.new("RGB", (9, 9)).save(tmp_path / "other_tissue_hires_image.png")
    assert_same(found := td.read(tmp_path), expected)
    assert found.uns == expected.uns
    assert separate_inputs(tmp_path) == [tmp_path]


@pytest.mark.parametrize("name", ["filtered", "raw"])
def test_another_samples_positions_are_refused_and_an_edited_tissue_is_not(spots, tmp_path, name):
    x = spots.obsm["spatial"][:, 0]
    (tmp_path / "spatial").mkdir()
    spots.X = (spots.X.toarray() // np.where(x < 120, 1, 40)[:, None]).astype(np.float32)
    write_h5(spots if name == "raw" else spots[x < 120], tmp_path / f"{name}_feature_bc_matrix.h5")

    def read(is_inside):
        table = positions_table(spots).sort_index().assign(in_tissue=is_inside.astype(int))
        table.to_csv(tmp_path / "spatial/tissue_positions.csv", index=False)
        return td.read(tmp_path)

    assert [read(x < edge).n_obs for edge in (120, 60)] == [240, 120]
    assert read(x < 150).n_obs == (300 if name == "raw" else 240)
    with pytest.raises(td.InputError, match="another sample's: it puts 60 barcodes"):
        read((x >= 30) & (x < 150))


@pytest.mark.parametrize("row", ["{},1.0,0.0,0.0,2427.0,{}811.0", "{};1;0;0;2.427;{}.811"])
def test_positions_without_a_header_as_spreadsheets_save_them(tmp_path, row):
    (path := tmp_path / "p.csv").write_text("\n".join(row.format(f"s{n}", n) for n in (1, 2)))
    assert read_positions(path).to_numpy()[:, -2:].tolist() == [[2427, 1811], [2427, 2811]]


def test_another_runs_numbered_cells_are_refused(spots, tmp_path):
    totals = np.asarray(spots.X.sum(axis=1)).ravel()
    write_xenium(spots, tmp_path, transcript_counts=totals)
    assert td.read(tmp_path).n_obs == 400
    write_xenium(spots, tmp_path, transcript_counts=np.random.default_rng(0).permutation(totals))
    with pytest.raises(td.InputError, match="another sample's"):
        td.read(tmp_path)


@pytest.mark.parametrize("names_in", ["aggregation.csv", "scale factors"])
def test_aggregated_sections_keep_their_names_and_pictures(spots, tmp_path, names_in):
    spots.obs_names = [f"spot{number % 200}-{number // 200 + 1}" for number in range(400)]
    write_mtx(spots, tmp_path / "filtered_feature_bc_matrix")
    table = positions_table(spots)
    table.to_csv(tmp_path / "aggr_tissue_positions_list.csv", index=False, header=False)
    for number, name in enumerate(["z", "a"], start=1):
        (folder := tmp_path / "spatial" / name).mkdir(parents=True)
        factors = {"tissue_lowres_scalef": number}
        if names_in == "scale factors":
            factors["gem_id"] = number
        (folder / "scalefactors_json.json").write_text(json.dumps(factors))
        Image.radial_gradient("L").save(folder / "tissue_lowres_image.png")
    if names_in == "aggregation.csv":
        (tmp_path / names_in).write_text("library_id,molecule_h5\nz,z.h5\na,a.h5\n")
    parts = rows_by_sample(found := td.read(tmp_path), None)
    assert {name: bundled_picture(found[own]).zoom for name, own in parts.items()} == {
        "z": 1,
        "a": 2,
    }
    assert may_hold_samples(tmp_path, None, None)


@pytest.mark.parametrize("link", ["dropped", "dangling", "text"])
def test_visium_hd_falls_back_on_the_runs_own_picture(spots, tmp_path, link):
    bins = write_space_ranger(spots, tmp_path / "binned_outputs/square_016um")
    (tmp_path / "spatial").mkdir()
    Image.new("RGB", (5, 4), "red").save(tmp_path / "spatial/tissue_hires_image.png")
    if link == "dangling":
        (bins / "spatial/tissue_hires_image.png").symlink_to("gone.png")
    elif link == "text":
        (bins / "spatial/tissue_hires_image.png").write_text("../../../spatial/a.png")
    for path in (tmp_path, bins):
        (record,) = td.read(path).uns["spatial"].values()
        assert record["images"]["hires"].shape == (4, 5, 3)


def test_xenium_proteins_are_divided_by_their_factor(spots, tmp_path):
    spots.var["feature_types"] = ["Gene Expression"] * 8 + ["Protein Expression"] * 4
    write_xenium(spots, tmp_path)
    with h5py.File(tmp_path / "cell_feature_matrix.h5", "a") as file:
        file.attrs["protein_scaling_factor"] = 100
    expected = spots.X.toarray() / np.repeat([1, 100], [8, 4])
    np.testing.assert_allclose(td.read(tmp_path).X.toarray(), expected, rtol=1e-6)
    np.testing.assert_allclose(
        td.read(tmp_path, bin_size=500).X.toarray()[0], expected.sum(0), 1e-5
    )


@pytest.mark.parametrize(
    ("extra", "about"), [(["Rb IgG", "Channel-DNA"], {}), ([], {"assay_type": "Protein"})]
)
def test_a_cosmx_protein_panel_and_its_pixel_size(spots, tmp_path, extra, about):
    ids = pd.DataFrame({"fov": 1, "cell_ID": np.arange(1, 401)}, spots.obs_names)
    values = ids.join(spots.to_df() / 8).assign(**dict.fromkeys(extra, 2.5))
    values.to_csv(tmp_path / "S_exprMat_file.csv", index=False)
    ids[["CenterX_global_px", "CenterY_global_px"]] = spots.obsm["spatial"]
    ids = ids.assign(Area=5000, **{"Area.um2": 5000 * 0.12**2}, **about)
    ids.to_csv(tmp_path / "S_metadata_file.csv", index=False)
    found = td.read(tmp_path)
    assert found.var_names.equals(spots.var_names)
    assert set(found.var["feature_types"]) == {"Protein Expression"}
    assert microns_per_unit(found, found.obsm["spatial"]) == pytest.approx(0.12)


def shifted(by):
    axes = [{"name": "y"}, {"name": "x"}]
    ends = {"input": {"axes": axes}, "output": {"name": "slide", "axes": axes}}
    steps = [{"type": "scale", "scale": [1, 2]}, {"type": "translation", "translation": [0, by]}]
    return [{"type": "sequence", "transformations": [step | ends for step in steps], **ends}]


@pytest.mark.parametrize(("shift", "samples"), [(0, ["mask", "outlines"]), (40, [])])
def test_elements_of_a_store_that_lie_side_by_side_are_one_section(tmp_path, shift, samples):
    own = np.mgrid[:10, :10].reshape(2, -1).T * 2 + 0.5
    table = AnnData(np.ones((200, 2)))
    table.obs["part"], table.obs["id"] = np.repeat(["mask", "outlines"], 100), np.r_[1:101, :100]
    table.obs["fov"] = np.repeat([1, 2], 100)
    table.uns["spatialdata_attrs"] = {"region_key": "part", "instance_key": "id"}
    table.write_zarr(tmp_path / "tables/table")
    mask = np.zeros((20, 20), np.uint8)
    mask[*own.astype(int).T[::-1]] = np.arange(1, 101)
    pyramid = {"datasets": [{"path": "s0"}], "coordinateTransformations": shifted(0)}
    about = {"ome": {"multiscales": [pyramid]}}
    zarr.create_group(tmp_path / "labels/mask", attributes=about).create_array("s0", data=mask)
    about = {"coordinateTransformations": shifted(shift)}
    zarr.create_group(tmp_path / "shapes/outlines", attributes=about)
    rings = (shapely.get_coordinates(shapely.Point(xy).buffer(1, 1)) for xy in own)
    nested = [[[[{"x": x, "y": y} for x, y in ring]]] for ring in rings]
    pq.write_table(pa.table({"geometry": nested}), tmp_path / "shapes/outlines/shapes.parquet")
    found = td.read(tmp_path)
    expected = [own, own] if samples else [own * [2, 1], own * [2, 1] + [shift, 0]]
    np.testing.assert_allclose(found.obsm["spatial"], np.vstack(expected), atol=1e-9)
    assert list(rows_by_sample(found, None)) == samples


@pytest.mark.filterwarnings("ignore")
def test_an_object_is_placed_as_its_store_is(tmp_path):
    spatialdata = pytest.importorskip("spatialdata")
    from spatialdata.models import ShapesModel, TableModel
    from spatialdata.transformations import Translation

    own = np.random.default_rng(0).random((30, 2)) * 50
    shapes = {
        name: ShapesModel.parse(
            own, geometry=0, radius=1, transformations={"global": Translation([by], ("y",))}
        )
        for name, by in (("a", 0), ("b", 50))
    }
    table = AnnData(np.ones((60, 2)))
    table.obs["part"], table.obs["id"] = pd.Categorical(np.repeat([*"ab"], 30)), np.r_[:30, :30]
    table = TableModel.parse(table, region=[*"ab"], region_key="part", instance_key="id")
    (whole := spatialdata.SpatialData(shapes=shapes, tables={"cells": table})).write(tmp_path / "s")
    assert is_spatial_data(whole)
    assert not is_spatial_data(table)
    placed = placed_table(whole)
    assert placed.table is whole["cells"]
    np.testing.assert_allclose(placed.coordinates, np.vstack([own, own + np.array([0, 50])]))
    np.testing.assert_allclose(td.read(tmp_path / "s").obsm["spatial"], placed.coordinates)
    with pytest.raises(td.InputError, match="the tables 'cells'"):
        placed_table(whole, "other")


@given(
    st.sampled_from(["i4", "i8", ">u2", "f8"]),
    st.integers(1, 90),
    st.booleans(),
    st.integers(0, 400),
)
def test_chunks_are_read_as_hdf5_reads_them(kind, length, shuffle, n_written):
    with h5py.File.in_memory() as file, pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "VALUES_AT_A_TIME", 100)
        options = {"chunks": (length,), "shuffle": shuffle, "compression": "gzip"}
        stored = file.create_dataset("a", (300,), kind, **options)
        stored[:n_written] = np.random.default_rng(0).integers(60_000, size=300)[:n_written]
        np.testing.assert_array_equal(chunks.read_vector(stored, np.int32), stored[:])


def test_real_serial_sections_do_not_take_each_others_positions(data, tmp_path):
    shutil.copytree(data / "dlpfc/151676/spatial", tmp_path / "spatial")
    shutil.copy(data / "dlpfc/151673/filtered_feature_bc_matrix.h5", tmp_path)
    with pytest.raises(td.InputError, match="another sample's"):
        td.read(tmp_path)


def test_cosmx_slides_in_one_file_and_a_stray_h5ad_above_a_run_are_refused(tmp_path):
    (run := tmp_path / "run").mkdir()
    cells = pd.DataFrame({"fov": [1, 1, 2, 2], "cell_ID": [1, 2, 1, 2]})
    cells.assign(A=[1, 2, 3, 4], B=2).to_csv(run / "s_exprMat_file.csv", index=False)
    cells = cells.assign(CenterX_global_px=[0, 9, 1, 8], CenterY_global_px=[0, 5, 5, 0])
    cells.assign(slide_ID=1).to_csv(run / "s_metadata_file.csv", index=False)
    assert td.read(run).shape == (4, 2)
    (tmp_path / "part.h5ad").touch()
    with pytest.raises(td.InputError, match=r"both part\.h5ad and an instrument's files in run"):
        td.read(tmp_path)
    cells.assign(slide_ID=[1, 1, 2, 2]).to_csv(run / "s_metadata_file.csv", index=False)
    with pytest.raises(td.InputError, match="holds the slides '1', '2'"):
        td.read(run)
