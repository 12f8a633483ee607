"""Composition, structures, signatures and gradients, against naive computations."""

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

import tissuedomains as td
from tissuedomains.readers.gene_sets import read_gene_sets


def painted(picture, rates=None, seed=0):
    """A spot every 10 µm, labelled as its pixel. Negative pixels have no spot."""
    rows, columns = np.nonzero(picture >= 0)
    places = 10.0 * np.column_stack([columns, rows])
    rates = np.full((len(rows), 6), 5.0) if rates is None else rates(places)
    counts = np.random.default_rng(seed).poisson(rates).astype(np.float32)
    adata = AnnData(counts, obsm={"spatial": places}, uns={"spatial_in_microns": True})
    adata.obs_names, adata.var_names = "s" + adata.obs_names, "Gene" + adata.var_names
    adata.obs["domain"] = pd.Categorical(picture[rows, columns].astype(str))
    return adata


def discs(side, *circles):
    y, x = np.mgrid[:side, :side]
    return 1 * np.any([np.hypot(x - a, y - b) <= radius for a, b, radius in circles], axis=0)


def bands(*heights, width=12):
    return np.repeat(np.arange(len(heights)), heights)[:, None].repeat(width, axis=1)


def logged(adata):
    counts = adata.to_df().astype(float)
    return np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4)


def typed(seed=0):
    adata = painted(bands(4, 6, 5))
    adata.obs["type"] = np.random.default_rng(seed).choice(["B", "T", "=NK", None], adata.n_obs)
    return adata


def test_composition_matches_a_crosstab_however_the_types_come(tmp_path):
    adata = typed()
    found = td.composition(adata, "type")
    assert list(found) == ["sample", "domain", "cell_type", "share", "enrichment"]
    shares = pd.crosstab(adata.obs["domain"], adata.obs["type"], normalize="index")
    np.testing.assert_allclose(found["share"], shares.stack())
    overall = adata.obs["type"].value_counts(normalize=True)
    np.testing.assert_allclose(found["enrichment"], (shares / overall[shares.columns]).stack())
    shuffled = adata.obs["type"].sample(frac=1, random_state=0).rename_axis("barcode")
    adata.obsm["amounts"] = amounts = pd.get_dummies(adata.obs["type"], dtype=float)
    shuffled.rename("Cell Type").to_frame().assign(score=0.5).to_csv(tmp_path / "a.csv", sep=";")
    (100 * amounts).assign(x=7).to_csv(tmp_path / "b.csv")
    for source in (shuffled, shuffled.reset_index(), "amounts", *tmp_path.iterdir()):
        pd.testing.assert_frame_equal(td.composition(adata, source), found)


def test_composition_of_proportions_is_their_mean():
    adata = typed()
    parts = pd.DataFrame(
        np.random.default_rng(0).dirichlet([1, 2, 3], adata.n_obs), adata.obs_names
    )
    expected = parts.groupby(adata.obs["domain"]).mean().stack()
    np.testing.assert_allclose(td.composition(adata, parts)["share"], expected)


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_each_sample_gets_its_own_cell_types(tmp_path):
    sections = {"a": typed(0), "b": typed(1)}
    expected = pd.concat(
        [td.composition({n: one}, "type") for n, one in sections.items()], ignore_index=True
    )
    merged = anndata.concat(sections, label="sample")
    merged.obs[["sample", "type"]].to_csv(tmp_path / "all.csv", index_label="barcode")
    each = [one.obs["type"] for one in sections.values()]
    for data, source in (
        (sections, tmp_path / "all.csv"),
        (sections, each),
        (merged, "type"),
        (merged, merged.obs["type"]),
    ):
        pd.testing.assert_frame_equal(td.composition(data, source), expected)
    each[0].to_csv(tmp_path / "one.csv")
    for source in (each[0], tmp_path / "one.csv"):
        with pytest.raises(td.InputError, match="share barcodes"):
            td.composition(sections, source)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": -1.0, "b": 2.0}, "not negative"),
        ({"a": "x", "b": "y"}, "cell_type"),
        ({"a": 0.5}, "one type"),
    ],
)
def test_a_table_of_no_cell_types_is_refused(columns, message):
    adata = typed()
    with pytest.raises(td.InputError, match=message):
        td.composition(adata, pd.DataFrame(columns, adata.obs_names))
    with pytest.raises(td.InputError, match="neither a file"):
        td.composition(adata, "kind")


@given(st.integers(0, 999))
def test_structures_are_the_connected_pieces_of_a_grid(seed):
    picture = np.random.default_rng(seed).integers(0, 3, (9, 11))
    adata = painted(picture)
    table = td.find_structures(adata).set_index("structure")
    numbers = adata.obs["domain_structure"].to_numpy(int).reshape(picture.shape)
    assert len(table) == sum(ndimage.label(picture == code)[1] for code in range(3))
    for number, row in table.iterrows():
        own = numbers == number
        assert ndimage.label(own)[1] == 1
        assert (row["spots"], {int(row["domain"])}) == (own.sum(), set(picture[own]))
        assert row["at_edge"] == (own.sum() > own[1:-1, 1:-1].sum())
        beside = picture[ndimage.binary_dilation(own) & ~own]
        assert set(row["neighbours"].split("; ")) == set(beside.astype(str))
        assert row["at_edge"] or row["area"] == pytest.approx(100 * own.sum())


def test_structures_of_known_shapes_and_their_counts():
    picture = discs(60, (15, 15, 10), (59, 40, 6), (45, 15, 8))
    picture[40:46, 10:40], picture[13:18, 43:48] = 2, -1
    adata = painted(picture)
    _, disc, ring, cut, bar = td.find_structures(adata).itertuples()
    found = [disc.area, disc.perimeter, disc.length, disc.width, disc.compactness, disc.x, disc.y]
    np.testing.assert_allclose(found, [np.pi * 1e4, 200 * np.pi, 200, 200, 1, 150, 150], rtol=0.06)
    assert bar.length / bar.width == pytest.approx(5)
    assert [one.at_edge for one in (disc, ring, cut, bar)] == [False, False, True, False]
    assert (disc.unit, disc.neighbours) == ("µm", "0")
    expected = adata.to_df().groupby(adata.obs["domain_structure"]).sum()
    np.testing.assert_array_equal(td.structure_counts(adata).to_df(), expected)


def test_touching_discs_are_split_at_their_neck_and_other_shapes_are_not():
    picture = discs(70, (15, 15, 10), (35, 15, 10), (20, 50, 12))
    picture[45:56, 15:26], picture[5:65, 55:61] = -1, 1
    whole, split = (td.find_structures(painted(picture), split=split) for split in (False, True))
    assert ((whole["domain"] == "1").sum(), (split["domain"] == "1").sum()) == (3, 4)
    halves = split[split["neighbours"] == "0; 1"]
    np.testing.assert_allclose(halves["area"], [np.pi * 1e4] * 2, rtol=0.03)
    assert split["area"].sum() == pytest.approx(whole["area"].sum())


@pytest.mark.parametrize("seed", range(5))
def test_scattered_cells_leave_no_specks_along_a_clean_border(seed):
    places = np.random.default_rng(seed).random((2000, 2))
    adata = AnnData(obsm={"spatial": places}, shape=(len(places), 0))
    adata.obs["domain"] = np.hypot(*(places % (1 / 3) - 1 / 6).T) < 0.1
    assert td.find_structures(adata)["domain"].value_counts().to_dict() == {"True": 9, "False": 1}


def test_loose_tissue_stays_whole_and_every_labelled_cell_has_a_structure():
    rng = np.random.default_rng(0)
    places = np.vstack(
        [rng.random((3000, 2)), rng.uniform([1, 0], [2, 1], (300, 2)), [[np.nan] * 2]]
    )
    places[1:20] = places[0]
    adata = AnnData(obsm={"spatial": places}, shape=(len(places), 0))
    adata.obs["domain"] = ["stray", None] + ["dense"] * 2998 + ["loose"] * 301
    table = td.find_structures(adata)
    assert table["spots"].tolist() == [2998, 300, 1]
    assert table["area"][1] == pytest.approx(1, rel=0.15)
    assert np.flatnonzero(adata.obs["domain_structure"].isna()).tolist() == [1, 3300]


def test_structures_are_compared_with_the_donor_as_the_replicate():
    sections, places = [], [(x, y) for x in (6, 17, 28) for y in (6, 17, 28)]
    for donor, (count, radius) in enumerate([(2, 2), (3, 2.5), (2, 3), (8, 3.7), (6, 4), (9, 4.5)]):
        sections.append(painted(discs(35, *((*place, radius) for place in places[:count]))))
        sections[-1].obs[["patient", "condition"]] = str(donor), "ab"[donor // 3]
    once, twice = (
        td.compare_structures(sections * n).set_index(["domain", "measure"]) for n in (1, 2)
    )
    assert once["p_value"]["1", "size"] == pytest.approx(twice["p_value"]["1", "size"])
    table = td.find_structures(sections)
    islets = table[table["domain"] == "1"].groupby("sample")["area"]
    densities = islets.size() / table.groupby("sample")["area"].sum() * 1e6
    sizes = np.log(islets.mean())
    assert once.loc[("1", "size"), "p_value"] == pytest.approx(
        stats.ttest_ind(sizes[3:], sizes[:3]).pvalue
    )
    assert once.loc[("1", "number"), "value"] == pytest.approx(densities[3:].mean())
    # These donors agree better than counting allows, so the variance is that of counting.
    roots = np.sqrt(islets.size())
    expected = (roots[3:].mean() - roots[:3].mean()) / np.sqrt(0.25 * 2 / 3)
    assert once.loc[("1", "number"), "score"] == pytest.approx(expected)


def by_band(places):
    return 20.0 + 40 * (places[:, [1]] // 50 == np.array([0, 0, 1, 1, 9, 9]))


def test_signatures_match_mean_standard_scores_and_name_their_domains(tmp_path):
    adata = painted(bands(5, 2, 3, 5), by_band)
    (tmp_path / "sets.gmt").write_text("top\t\tGENE0\tgene1\nmiddle\tx\tGene2\tGene3\tAbsent\n")
    with pytest.warns(UserWarning, match="'Absent'"):
        scores = td.score_signatures(adata, tmp_path / "sets.gmt")
    values = logged(adata)
    standard = (values - values.mean()) / np.sqrt(values.var() + 0.01)
    expected = standard[["Gene2", "Gene3"]].mean(axis=1).groupby(adata.obs["domain"]).mean()
    np.testing.assert_allclose(scores.query("signature == 'middle'")["score"], expected, atol=1e-4)
    assert set(scores["genes"]) == {2}
    names = td.propose_names(scores)["name"]
    assert (names[0], sorted(names[1:3])) == ("top", ["middle", "middle (2)"])
    assert pd.isna(names[3])
    with pytest.raises(td.InputError, match="None of the listed genes"):
        td.score_signatures(adata, {"top": "ENSG1"})


@pytest.mark.parametrize(
    "text",
    [
        "domain,gene\nL1,A\nL1,B\nL2,A\n",
        "My markers;\n\nGene;Cell type\nA;L1\nB;l1\nA;L2\nA;L2\n",
        'name,genes,source\nL1,"A, B",paper\nL2,A,\n',
        "name\tgene\nL1\tA\n\tB\nL2\tA\n",
    ],
)
def test_gene_sets_as_people_save_them(text, tmp_path):
    (tmp_path / "sets.csv").write_text(text)
    assert read_gene_sets(tmp_path / "sets.csv") == {"L1": ["A", "B"], "L2": ["A"]}


def test_a_batch_effect_makes_no_signature_and_no_gradient():
    plain, raised = (
        painted(bands(20, 4)),
        painted(bands(4, 20), lambda p: np.tile([15.0, *[5] * 5], (len(p), 1))),
    )
    assert td.score_signatures([plain, raised], {"set": ["Gene0"]})["score"].abs().max() < 0.1
    assert td.find_gradients([plain, raised], 0).peaks["explained"].max() < 0.02


def test_profiles_across_a_border_match_binned_means():
    picture = np.hstack([discs(41, (20, 20, 10)), np.full((41, 6), -1), np.zeros((41, 6), int)])
    radius = lambda places: np.hypot(*(places - 200).T)  # noqa: E731
    adata = painted(
        picture,
        lambda p: 20 + np.outer(100 * np.exp(-(((radius(p) - 150) / 20) ** 2)), np.arange(6) == 2),
    )
    radii, apart = radius(adata.obsm["spatial"]), adata.obsm["spatial"][:, 0] > 410
    adata.obs["type"] = np.where(radii < 50, "core", "other")
    found = td.find_gradients(adata, 1, cell_types="type", step=20)
    positions = adata.obs["domain_position"]
    np.testing.assert_allclose(positions[~apart], radii[~apart] - 100, atol=8)
    assert positions[apart].isna().all()
    bins = positions // 20 * 20 + 10
    for feature, values in (
        ("Gene2", logged(adata)["Gene2"]),
        ("core", adata.obs["type"] == "core"),
    ):
        own = found.profiles[found.profiles["feature"] == feature].set_index("position")
        np.testing.assert_allclose(own["mean"], values.groupby(bins).mean()[own.index], atol=1e-5)
        np.testing.assert_array_equal(own["spots"], bins.value_counts()[own.index])
    peak = found.peaks.set_index("feature").loc["Gene2"]
    kept = bins.isin(own.index)
    values = logged(adata)["Gene2"][kept]
    residuals = values - values.groupby(bins).transform("mean")
    expected = 1 - np.square(residuals).sum() / (kept.sum() - len(own)) / values.var()
    assert (peak["peak"], peak["explained"]) == (50, pytest.approx(expected, abs=1e-4))


def test_a_border_against_one_domain_ignores_the_others():
    adata = painted(bands(5, 8, 5))
    td.find_gradients(adata, "1", against="2", genes="gene1")
    places, labels = adata.obsm["spatial"], adata.obs["domain"]
    expected = 5 - cdist(places[labels == "1"], places[labels == "2"]).min(axis=1)
    np.testing.assert_allclose(adata.obs["domain_position"][labels == "1"], expected, atol=0.1)
    assert adata.obs["domain_position"][labels == "0"].isna().all()


def test_depth_aligns_layers_of_any_thickness():
    sections = [painted(bands(5, 4, 5)), painted(bands(3, 10, 3)[::-1]), painted(bands(9))]
    with pytest.warns(UserWarning, match="without that border: '3'"):
        found = td.find_gradients(sections, layers="2,1,0")
    assert (found.layers, found.unit) == (["2", "1", "0"], "layers")
    for one, count in zip(sections, (4, 10), strict=False):
        depths = one.obs["domain_position"]
        assert (depths // 1 == 2 - one.obs["domain"].astype(int)).all()
        middle = np.unique(depths[one.obs["domain"] == "1"].round(3))
        np.testing.assert_allclose(middle, 1 + (np.arange(count) + 0.5) / count, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a border"),
        ({"border": "tumour"}, "no domain 'tumour'"),
        ({"border": 0, "against": 2}, "share no border"),
        ({"border": 0, "genes": ["Gene1", "MBP"]}, "protein 'MBP'"),
        ({"border": 0, "step": 1e-9}, "Raise it"),
    ],
)
def test_a_gradient_that_cannot_be_followed_says_why(options, message):
    with pytest.raises(td.InputError, match=message):
        td.find_gradients(painted(bands(5, 5, 5)), **options)


@pytest.mark.filterwarnings("ignore::tissuedomains.Note")
def test_every_form_of_a_cohort_gives_the_same_findings(tmp_path):
    """The last sample is too small, and is set aside."""
    cohort = {}
    for number in range(5):
        one = painted(bands(5, 5, 5)[: 1 if number == 4 else 15], by_band, seed=number)
        one.uns, one.obs = {}, one.obs[[]].assign(type="T", group="ab"[number % 2])
        one.obs_names += f"-{number}"
        one.write_h5ad(tmp_path / f"s{number}.h5ad")
        cohort[f"s{number}"] = one
    forms = (
        cohort,
        anndata.concat(cohort, label="sample"),
        td.open_sections(sorted(tmp_path.iterdir())),
    )

    def findings(form):
        td.find_domains(form, 3, coordinate_unit="micron")
        return (
            td.find_structures(form),
            td.find_markers(form),
            td.composition(form, "type"),
            td.score_signatures(form, {"top": ["Gene0"]}),
            td.find_gradients(form, 1, cell_types="type").profiles,
            td.structure_counts(form).to_df(),
            td.compare_structures(form, "group"),
            td.compare_conditions(form, "group", genes=False).shares,
        )

    expected, *others = map(findings, forms)
    assert set(expected[0]["sample"]) == {"s0", "s1", "s2", "s3"}
    for found in others:
        for table, wanted in zip(found, expected, strict=True):
            pd.testing.assert_frame_equal(table, wanted)


def test_real_cortex_markers_peak_in_their_known_order(data):
    adata, known = (
        td.read(data / "dlpfc/151673"),
        ["RELN", "HPCAL1", "CARTPT", "RORB", "PCP4", "KRT17", "MOBP"],
    )
    adata.obs["layer"] = pd.read_csv(data / "dlpfc/151673/annotation.csv", index_col=0)[
        "annotation"
    ]
    peaks = td.find_gradients(adata, layers="all", genes=known, key="layer").peaks
    assert (peaks.set_index("feature")["peak"][known] // 1).tolist() == list(range(7))
