import gzip
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from builders import positions_table, write_h5, write_mtx, write_space_ranger

import tissuedomains as td
from tissuedomains.readers.positions import read_positions
from tissuedomains.readers.section import sample_name


@pytest.fixture
def folder(section, tmp_path):
    return write_space_ranger(section, tmp_path / "tissu é 1" / "outs")


def assert_same_section(found, expected):
    assert found.obs_names.tolist() == expected.obs_names.tolist()
    assert (found.X != expected.X).nnz == 0
    np.testing.assert_allclose(found.obsm["spatial"], expected.obsm["spatial"])


def test_any_path_into_a_run_gives_the_section(section, folder):
    for path in (folder, folder.parent, folder / "filtered_feature_bc_matrix.h5"):
        found = td.read(path)
        assert_same_section(found, section)
        assert list(found.uns["spatial"]) == [sample_name(path)] == ["tissu é 1"]
    image = found.uns["spatial"]["tissu é 1"]["images"]["hires"]
    assert (image == section.uns["spatial"]["simulated"]["images"]["hires"]).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tissue_positions_list.csv", {"header": False}),
        ("tissue_positions_list.csv", {}),
        ("tissue_positions_list.csv", {"header": False, "sep": ";", "decimal": ","}),
        ("tissue_positions.csv.gz", {"sep": "\t"}),
        ("tissue_positions.csv", {"index": True}),
    ],
)
def test_forms_of_the_positions_file(section, folder, name, options):
    (folder / "spatial/tissue_positions.csv").unlink()
    positions_table(section).to_csv(folder / "spatial" / name, **{"index": False} | options)
    assert_same_section(td.read(folder), section)


def test_a_raw_matrix_keeps_the_spots_in_the_tissue(section, folder):
    (folder / "filtered_feature_bc_matrix.h5").unlink()
    write_mtx(section, folder / "raw_feature_bc_matrix")
    table = positions_table(section)
    table.loc[table["barcode"].isin(section.obs_names[:100]), "in_tissue"] = 0
    table.to_csv(folder / "spatial/tissue_positions.csv", index=False)
    assert_same_section(td.read(folder), section[100:])


def test_a_download_with_several_samples(section, tmp_path):
    parts = {"GSM1_a_": section[:400], "GSM2_b_": section[400:]}
    write_mtx(parts["GSM1_a_"], tmp_path, "GSM1_a_")
    write_h5(parts["GSM2_b_"], tmp_path / "plain")
    packed = gzip.compress((tmp_path / "plain").read_bytes())
    (tmp_path / "GSM2_b_filtered_feature_bc_matrix.h5.gz").write_bytes(packed)
    for prefix, part in parts.items():
        positions_table(part).to_csv(tmp_path / f"{prefix}tissue_positions.csv.gz", index=False)
    with pytest.raises(td.InputError, match="several samples"):
        td.read(tmp_path)
    for prefix, part in parts.items():
        (matrix,) = tmp_path.glob(f"{prefix}*matrix*")
        assert_same_section(td.read(matrix), part)
        assert sample_name(matrix) == prefix[:-1]


@pytest.mark.parametrize("transposed", [False, True])
def test_tables_of_counts_and_coordinates(section, tmp_path, transposed):
    counts = section.to_df()
    (counts.T if transposed else counts).to_csv(tmp_path / "counts.tsv", sep="\t")
    places = pd.DataFrame(section.obsm["spatial"], section.obs_names, ["x", "y"])
    places[::-1].to_csv(tmp_path / "xy.csv")
    assert_same_section(td.read(tmp_path / "counts.tsv", coordinates=tmp_path / "xy.csv"), section)


def test_h5ad_with_coordinates_in_obs(section, tmp_path):
    moved = section.copy()
    moved.obs[["X", "Y"]] = moved.obsm.pop("spatial")
    moved.write_h5ad(tmp_path / "a.h5ad")
    assert_same_section(td.read(tmp_path / "a.h5ad"), section)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def declare_a_huge_matrix(folder):
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "r+") as file:
        file["matrix/shape"][1] = 10**12


def rename_barcodes(folder):
    path = folder / "spatial/tissue_positions.csv"
    path.write_text(path.read_text().replace("simulated", "other"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder / "spatial"), "no coordinates"),
        (lambda folder: (folder / "filtered_feature_bc_matrix.h5").unlink(), "no counts"),
        (lambda folder: truncate(folder / "filtered_feature_bc_matrix.h5"), "cannot be read"),
        (lambda folder: truncate(folder / "spatial/tissue_positions.csv"), "tissue_positions"),
        (lambda folder: truncate(folder / "spatial/scalefactors_json.json"), "scale factors"),
        (lambda folder: truncate(folder / "spatial/tissue_hires_image.png"), "as an image"),
        (rename_barcodes, "No barcode"),
        (declare_a_huge_matrix, "limit is"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_damaged_folder_names_the_cause(folder, damage, message):
    damage(folder)
    with pytest.raises(td.InputError, match=message):
        td.find_domains(td.read(folder))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("spaceranger/v3.0_cytassist_placenta", (2898, 19465)),
        ("spaceranger/v3.0_cytassist_placenta/filtered_feature_bc_matrix", (2898, 19465)),
        ("spaceranger/v1.0_scanpy", (100, 100)),
        ("spaceranger/v2_fluorescence_sfe", (12, 5)),
        ("spaceranger/hd_visiumio", (10, 10)),
        ("st_tables/A1.tsv.gz", (346, 15045)),
    ],
)
def test_real_files(data, name, shape):
    assert td.read(data / "formats" / name).shape == shape


def test_real_positions_have_x_last(data):
    path = data / "formats/spaceranger/if_ovarian_spatial_only/spatial/tissue_positions_list.csv"
    expected = pd.read_csv(path, header=None, index_col=0)
    assert (read_positions(path)["pxl_col_in_fullres"] == expected[5]).all()
