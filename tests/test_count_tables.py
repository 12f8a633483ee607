"""One small section, in the layouts that people save it in."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tissuedomains as td
from tissuedomains.core.progress import Progress
from tissuedomains.modalities.added import added_measurement
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.readers import tables
from tissuedomains.readers.columns import are_facts

N = 30
rng = np.random.default_rng(0)
GENES = ["MAX", "ID1", "BBOX1", "AREG", "SET", "TOP1", "age-1", "row", "Gene1", "MT-CO1", "PC"]
NAMES = pd.Index([f"c{number}" for number in range(N)])
COUNTS = pd.DataFrame(rng.poisson(3, (N, len(GENES))), NAMES, GENES)
PLACES = pd.DataFrame(rng.permutation(3000)[: 2 * N].reshape(N, 2), NAMES, ["x", "y"])
SHUFFLED = PLACES.sort_values("y")
NUMBERED = dict(zip(NAMES, rng.permutation(N + 5), strict=False))
FACTS = pd.DataFrame(
    {
        "orig.ident": "SeuratProject",
        "nCount_RNA": COUNTS.sum(axis=1),
        "percent.mt": rng.uniform(0, 9, N),
        "RNA_snn_res.0.8": rng.integers(0, 4, N),
        "seurat_clusters": rng.integers(0, 4, N),
        "Area": rng.integers(90, 400, N),
        "Max.CD45": rng.integers(90, 4000, N),
        "UMAP_1": rng.normal(size=N),
        "stemness": rng.uniform(size=N),
        "everything": COUNTS.sum(axis=1),
        "pathologist_grade": rng.integers(0, 4, N),
        "keep": True,
        "looked at": ["2", *[None] * (N - 1)],
        "empty": None,
    }
)


def as_r(table):
    """With the barcodes as a column, after row numbers."""
    return table.reset_index(names="cell_id").set_axis(range(1, N + 1)).to_csv()


def check(adata, names=NAMES):
    assert adata.var_names.tolist() == GENES
    assert adata.obs_names.tolist() == [str(name) for name in names]
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS)
    np.testing.assert_array_equal(adata.obsm["spatial"], PLACES)


def read(folder, counts, places=None):
    (folder / "counts.csv").write_text(counts)
    if places:
        (folder / "places.csv").write_text(places)
    return td.read(folder / "counts.csv", coordinates=places and folder / "places.csv")


WHOLE = PLACES.join(COUNTS)
ONE_TABLE = {
    "row names": WHOLE.to_csv(),
    "barcode last": WHOLE.assign(whatever=NAMES).to_csv(index=False),
    "row numbers": as_r(WHOLE),
    "read and written by R": WHOLE.reset_index(names="X").to_csv(),
    "seurat": FACTS.join(WHOLE).to_csv(),
    "giotto": WHOLE.rename(columns={"x": "sdimx", "y": "sdimy"}).to_csv(index_label="cell_ID"),
    "mcmicro": WHOLE.rename(columns={"x": "X_centroid", "y": "Y_centroid"}).to_csv(
        index_label="CellID"
    ),
    "local and global": WHOLE.add_suffix("", axis=1)
    .assign(CenterX_global_px=PLACES["x"], CenterY_global_px=PLACES["y"], x=1, y=2, fov=1)
    .to_csv(),
    "totals below": WHOLE.to_csv() + ",,," + ",".join(map(str, COUNTS.sum())) + "\n",
    "named totals below": pd.concat([WHOLE, WHOLE.sum().to_frame("Total").T]).to_csv(),
    "groups above": "Cell,Place,,Genes" + "," * (len(GENES) - 1) + "\nid" + WHOLE.to_csv(),
    "units below": WHOLE.to_csv().replace("\n", "\n,px,px" + ",UMI" * len(GENES) + "\n", 1),
    "turned": WHOLE.T.to_csv(),
}


@pytest.mark.parametrize("form", ONE_TABLE)
def test_one_table(form, tmp_path):
    check(read(tmp_path, ONE_TABLE[form]))


TWO_TABLES = {
    "barcode last": (
        COUNTS.assign(barcode=NAMES).to_csv(index=False),
        SHUFFLED.assign(cell=SHUFFLED.index).to_csv(index=False),
    ),
    "metadata": (FACTS.join(COUNTS).to_csv(), SHUFFLED.join(FACTS).to_csv()),
    "coordinates in both": (WHOLE.assign(x=0).to_csv(), SHUFFLED.to_csv()),
    "turned": (COUNTS.T.to_csv(), SHUFFLED.to_csv(header=False)),
    "turned, with facts of the genes": (
        COUNTS.T.assign(Length=900, symbol=GENES).set_axis([f"E{g}" for g in GENES]).to_csv(),
        SHUFFLED.T.to_csv(),
    ),
    "space ranger": (
        COUNTS.to_csv(),
        SHUFFLED.assign(a=1, b=0, c=0)[["a", "b", "c", "y", "x"]].to_csv(header=False),
    ),
}


@pytest.mark.parametrize("form", TWO_TABLES)
def test_two_tables(form, tmp_path):
    check(read(tmp_path, *TWO_TABLES[form]))


@pytest.mark.parametrize(
    "save",
    [as_r, pd.DataFrame.to_csv, lambda table: table.to_csv(index_label="object")],
)
def test_numeric_ids_are_never_confused_with_row_numbers(save, tmp_path):
    counts, places = (one.rename(index=NUMBERED) for one in (COUNTS, SHUFFLED))
    check(read(tmp_path, save(counts), as_r(places)), NUMBERED.values())
    check(read(tmp_path, as_r(counts), save(places)), NUMBERED.values())


def test_tables_without_ids_keep_every_gene(tmp_path):
    numbers = range(1, N + 1)
    check(read(tmp_path, COUNTS.join(PLACES).to_csv(index=False)), numbers)
    check(read(tmp_path, COUNTS.to_csv(index=False), PLACES.to_csv(index=False)), numbers)


def test_cells_that_are_numbered_within_fields_are_matched_by_both(tmp_path):
    ids = pd.DataFrame({"fov": np.arange(N) // 10 + 1, "cell_ID": np.arange(N) % 10 + 1}, NAMES)
    texts = (one.join(ids).to_csv(index=False) for one in (COUNTS, SHUFFLED))
    check(read(tmp_path, *texts), ids["fov"].astype(str) + "_" + ids["cell_ID"].astype(str))


@pytest.mark.parametrize(
    ("counts", "places", "message"),
    [
        (COUNTS.to_csv(index=False), SHUFFLED.to_csv(), "no column of barcodes"),
        (COUNTS.reset_index(drop=True).to_csv(), as_r(SHUFFLED), "no column of barcodes"),
        (
            COUNTS.rename(index=NUMBERED).to_csv(),
            PLACES.reset_index(drop=True).to_csv(),
            "numbered",
        ),
        (COUNTS.to_csv(index=False), PLACES[1:].to_csv(index=False), "29 rows for 30 spots"),
        (WHOLE.to_csv().replace("\nc3,", "\n,"), None, "Row 4 .* no barcode"),
        (WHOLE.assign(SET=["n.d.", *[1] * (N - 1)]).to_csv(), None, "'SET' .* 'n.d.'"),
    ],
    ids=range(6),
)
def test_what_cannot_be_matched_is_refused(counts, places, message, tmp_path):
    with pytest.raises(td.InputError, match=message):
        read(tmp_path, counts, places)


def test_metadata_reaches_obs_and_is_reported(tmp_path):
    adata, progress = read(tmp_path, ONE_TABLE["seurat"]), Progress()
    assert adata.obs["Area"].tolist() == FACTS["Area"].tolist()
    measurements_in(adata, "auto", progress)
    assert "'nCount_RNA'" in progress.notes[0]
    adata.write_h5ad(tmp_path / "all.h5ad")


def test_a_column_of_the_coordinates_is_not_renamed_to_sample(tmp_path):
    adata = read(tmp_path, COUNTS.to_csv(), SHUFFLED.assign(Section="left", slide="07").to_csv())
    assert adata.obs.iloc[0].to_dict() == {"section": "left", "slide": "07"}


def test_a_spot_without_coordinates_still_has_a_sample(tmp_path):
    adata = read(tmp_path, COUNTS.to_csv(), PLACES.assign(cut=np.arange(N) // 15)[1:].to_csv())
    assert adata.obs["cut"].tolist() == [0] * 15 + [1] * 15
    assert np.isnan(adata.obsm["spatial"]).sum() == 2


def test_metadata_in_an_anndata_matrix_is_not_fitted():
    adata = AnnData(COUNTS.join(FACTS[["nCount_RNA", "UMAP_1", "percent.mt"]]).astype(float))
    measured = measurements_in(adata, "auto", Progress())["rna"]
    assert measured.names.tolist() == GENES
    np.testing.assert_array_equal(measured.values.toarray(), COUNTS)


def test_antibodies_with_wordy_names_are_measurements():
    names = ["HLA class I", "Collagen type IV", "Total Akt", "CD3_TotalSeqB", "Mast cell tryptase"]
    assert not are_facts(pd.Index([*names, "CD8_counts", "RANK", "SUM1", "DAPI", "y", "run"])).any()
    assert not are_facts(pd.Index(["PC_1", "PC_2", "mean_CD3", "mean_CD8"])).any()


@pytest.mark.parametrize("form", ["{part}: {stain} {statistic}", "{stain}: {part}: {statistic}"])
def test_qupath_gives_each_stain_once(form, tmp_path):
    table = PLACES.set_axis(["Centroid X µm", "Centroid Y µm"], axis=1).assign(Image="a.tif")
    table[["Nucleus: Area µm^2", "Cell: Max caliper", "Nucleus/Cell area ratio"]] = 0.5
    for stain in ("CD3", "Pan-CK"):
        for part in ("Nucleus", "Cell"):
            for statistic in ("Max", "Mean", "Std.Dev."):
                value = len(stain) + 0.25 if (part, statistic) == ("Cell", "Mean") else 99.5
                table[form.format(part=part, stain=stain, statistic=statistic)] = value
    adata = read(tmp_path, table.to_csv(sep="\t", index_label="Object ID"))
    (measured,) = measurements_in(adata, "auto", Progress()).values()
    assert (measured.assay, measured.names.tolist()) == ("protein", ["CD3", "Pan-CK"])
    np.testing.assert_array_equal(measured.values.toarray()[0], [3.25, 6.25])


def test_stains_beside_whole_counts_are_left_as_measured():
    kinds = {"feature_types": ["Gene Expression"] * len(GENES) + ["Protein Expression"]}
    adata = AnnData(COUNTS.assign(CD3=0.7).astype(float), var=pd.DataFrame(kinds, [*GENES, "CD3"]))
    measured = measurements_in(adata, "auto", Progress())
    np.testing.assert_array_equal(measured["rna"].values.toarray(), COUNTS)
    np.testing.assert_allclose(measured["protein"].values.toarray(), 0.7)


def test_parquet_keeps_the_barcodes_of_its_index(tmp_path):
    WHOLE.to_parquet(tmp_path / "a.parquet")
    check(td.read(tmp_path / "a.parquet"))


def test_a_workbook_may_start_with_notes(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.Series(["The cells are on the next sheet."]).to_excel(book, index=False, header=False)
        WHOLE.to_excel(book, sheet_name="Cells")
    check(td.read(tmp_path / "a.xlsx"))


def test_a_table_read_in_runs_is_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CELLS_AT_A_TIME", 150)
    monkeypatch.setattr(tables, "MANY_COLUMNS", 2)
    check(read(tmp_path, WHOLE.assign(remark=[*[None] * (N - 1), "fold"]).to_csv()))


@settings(max_examples=15)
@given(
    st.lists(st.integers(0, 3_000_000), min_size=6, max_size=6),
    st.sampled_from([";", "\t", ","]),
    st.sampled_from([(".", ","), (",", "."), (" ", ","), ("'", ".")]),
)
def test_grouped_thousands(tmp_path_factory, values, separator, marks):
    assume((separator, marks[0]) != (";", ","))
    table = pd.DataFrame(np.reshape(values, (2, 3)), ["a", "b"], ["x", "y", "Mbp"]).assign(area=1.5)
    written = table.map(lambda value: f"{value:,}".translate(str.maketrans(",.", "".join(marks))))
    adata = read(tmp_path_factory.mktemp("t"), written.to_csv(sep=separator))
    assert np.hstack([adata.obsm["spatial"], adata.X.toarray()]).ravel().tolist() == values


def test_a_dot_that_may_mark_thousands_is_refused(tmp_path):
    with pytest.raises(td.InputError, match=r"'1\.350' could stand for decimals or thousands"):
        read(tmp_path, "id;x;y;Mbp\na;1.350;980;1\nb;20;30;2\n")
    assert read(tmp_path, "id;x;y;Mbp\na;1.350;9.000;1\n").obsm["spatial"].tolist() == [[1.35, 9]]
    assert read(tmp_path, "id;x;y;Mbp\na;2.757;1;1\n").obsm["spatial"].tolist() == [[2.757, 1]]


@pytest.mark.parametrize("name", ["protein", "other"])
def test_an_added_table_loses_its_remarks_and_coordinates(name, tmp_path):
    extra = {"kind": "T cell", "area": 7} if name == "protein" else {}
    WHOLE.assign(notes=["odd", *[None] * (N - 1)], **extra)[::-1].to_csv(tmp_path / "a.csv")
    added = added_measurement(name, tmp_path / "a.csv", AnnData(obs=WHOLE[[]]), Progress())
    assert added.names.tolist() == GENES
    np.testing.assert_array_equal(added.values.toarray(), COUNTS)
