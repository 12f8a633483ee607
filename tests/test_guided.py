import anndata
import numpy as np
import pandas as pd
import pytest
from builders import ari, cohort, command, counted, grid, layered, with_island
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

import tissuedomains as td
from tissuedomains.api.refiner import Refiner
from tissuedomains.clustering import likeness
from tissuedomains.clustering.strokes import Strokes

NAMES = np.array(["top", "upper", "lower", "bottom", "island"])


@pytest.fixture(scope="module")
def fitted():
    sections = cohort([with_island] * 3, batch=0.2)
    for one in sections:
        one.obs["name"] = NAMES[one.obs["truth"]]
    td.find_domains(sections[:2], 5)
    return sections


@pytest.fixture
def one(fitted):
    return fitted[0].copy()


def stroke(adata, inside, name, size=3):
    """The spots nearest to the one that lies deepest `inside`."""
    places, inside = adata.obsm["spatial"], np.asarray(inside)
    rows = np.flatnonzero(inside)
    deepest = places[rows[cdist(places[rows], places[~inside]).min(axis=1).argmax()]]
    nearest = rows[np.argsort(np.linalg.norm(places[rows] - deepest, axis=1))[:size]]
    return pd.Series(name, adata.obs_names[nearest])


def strokes(adata, names=NAMES):
    return pd.concat([stroke(adata, adata.obs["name"] == name, name) for name in names])


def right(adata):
    return (adata.obs["domain"].astype(str) == adata.obs["name"]).mean()


def markers_of(adata, names=NAMES):
    shares = adata.to_df().div(adata.to_df().sum(axis=1), axis=0).groupby(adata.obs["name"]).mean()
    leads = {name: shares.loc[name] / shares.drop(name).max() for name in names}
    return {name: lead.nlargest(3).index.tolist() for name, lead in leads.items()}


def test_a_stroke_for_each_region_names_the_section(one):
    marks = strokes(one)
    td.refine(one, marks)
    assert right(one) > 0.97
    assert one.obs["domain_marks"].dropna().astype(str).to_dict() == marks.to_dict()
    assert (one.obs["domain_confidence"][marks.index] == 1).all()
    np.testing.assert_allclose(one.obsm["domain_probabilities"].sum(axis=1), 1, atol=1e-3)
    suggested = one.obs["domain_suggested"].dropna()
    assert sorted(suggested) == list(range(1, 11))
    assert not suggested.index.isin(marks.index).any()
    assert "accuracy" not in one.uns["domain"]["guided"]


def test_a_marked_spot_keeps_even_a_wrong_name_and_the_rest_stays(one):
    wrong = stroke(one, (one.obs["name"] == "bottom") & (one.obsm["spatial"][:, 0] > 200), "top", 1)
    marks = strokes(one).drop(wrong.index, errors="ignore")
    td.refine(one, pd.concat([marks, wrong]))
    assert one.obs["domain"][wrong.index[0]] == "top"
    assert right(one) > 0.9


@pytest.mark.parametrize("count", [None, 5])
def test_unmarked_regions_keep_their_numbers(one, count):
    before = one.obs["domain"].astype(str)
    td.refine(one, strokes(one, ["top", "island"]), n_domains=count)
    expected = one.obs["name"].where(one.obs["name"].isin(["top", "island"]), before)
    assert (one.obs["domain"].astype(str) == expected).mean() > 0.98
    assert one.obs["domain"].nunique() == 5


def test_marks_on_every_region_leave_no_piece_of_them_numbered(one):
    td.recut(one, 9)
    td.refine(one, strokes(one))
    assert right(one) > 0.95


def test_a_name_drawn_along_a_border_takes_a_band_and_not_both_domains(one):
    places, names = one.obsm["spatial"], one.obs["name"]
    distances = cdist(places[names == "lower"], places[names == "bottom"])
    sides = [names[names == "lower"].index, names[names == "bottom"].index]
    band = [*sides[0][distances.min(axis=1) < 25], *sides[1][distances.min(axis=0) < 25]]
    td.refine(one, pd.concat([strokes(one, ["top"]), pd.Series("band", band)]))
    assert one.obs["domain"].nunique() == 6
    assert (one.obs["domain"] == "band").sum() < 2 * len(band)


def test_a_smaller_count_merges_numbered_domains_and_forces_none_into_a_name(one):
    td.refine(one, strokes(one, ["top", "island"]), n_domains=3)
    is_named = one.obs["domain"].isin(["top", "island"])
    assert one.obs["domain"].nunique() == 3
    assert (is_named == one.obs["name"].isin(["top", "island"])).mean() > 0.98


def test_marks_divide_what_the_unguided_fit_joined(one):
    td.recut(one, 2)
    td.refine(one, strokes(one))
    assert right(one) > 0.9


def test_names_that_look_like_numbers_stay_apart_from_numbered_domains(one):
    number = one.obs["domain"][one.obs["name"] == "bottom"].mode()[0]
    td.refine(one, strokes(one, ["top", "island"]).replace({"top": int(number)}))
    assert ari(one.obs["domain"], one.obs["name"]) > 0.97
    assert one.obs["domain"][one.obs["name"] == "top"].mode()[0] == number
    first = one.obs["domain"].copy()
    td.refine(one)
    pd.testing.assert_series_equal(one.obs["domain"], first)


def test_painting_a_number_over_its_border_moves_only_that_border(one):
    before, places = one.obs["domain"].astype(str), one.obsm["spatial"]
    top, upper = (before[one.obs["name"] == name].mode()[0] for name in ("top", "upper"))
    rows = np.flatnonzero(before == upper)
    nearest = rows[cdist(places[rows], places[before == top]).min(axis=1).argsort()[:3]]
    td.refine(one, pd.Series(top, one.obs_names[nearest]))
    is_changed = one.obs["domain"].astype(str) != before
    assert set(before[is_changed]) == {upper}
    assert 3 <= is_changed.sum() < len(rows) / 2


def test_refining_again_starts_from_the_unguided_fit(one):
    marks = strokes(one, ["lower", "bottom"])
    direct = td.refine(one, marks, copy=True)
    td.refine(one, strokes(one))
    with pytest.warns(td.Note, match="replace the earlier"):
        td.refine(one, marks)
    pd.testing.assert_frame_equal(one.obs, direct.obs)


def test_the_order_of_the_rows_does_not_matter(one):
    marks, shuffled = strokes(one), one[np.random.default_rng(0).permutation(one.n_obs)].copy()
    td.refine(one, marks.reindex(one.obs_names).to_numpy())
    td.refine(shuffled, marks.iloc[::-1])
    pd.testing.assert_series_equal(shuffled.obs["domain"][one.obs_names], one.obs["domain"])


def test_an_annotated_section_labels_its_cohort_and_new_sections(fitted, tmp_path):
    first, second, new = (one.copy() for one in fitted)
    first.obs["drawn"] = first.obs["name"]
    td.refine([first, second], "drawn")
    assert right(first) == 1
    assert right(second) > 0.97
    assert second.obs["domain_marks"].isna().all()
    td.rename([first, second], {"top": "roof"})
    td.Domains.load(second).save(tmp_path / "model.safetensors")
    td.predict(tmp_path / "model.safetensors", new)
    new.obs["name"] = new.obs["name"].replace("top", "roof")
    assert right(new) > 0.95


def test_one_anndata_of_several_samples_takes_marks_by_sample(fitted):
    with pytest.warns(UserWarning, match="not unique"):
        both = anndata.concat({"a": fitted[0], "b": fitted[1]}, label="sample")
    both = anndata.AnnData(
        both.X,
        both.obs[["sample", "name"]].reset_index(drop=True).rename(str),
        obsm={"spatial": both.obsm["spatial"]},
    )
    both = both[np.random.default_rng(0).permutation(both.n_obs)].copy()
    td.find_domains(both, 5)
    marks = strokes(both[both.obs["sample"] == "b"])
    td.refine(both, {"b": marks})
    assert right(both) > 0.97
    assert set(both.obs["domain_marks"].dropna().index) == set(marks.index)


def test_markers_name_domains_and_report_what_fails(one):
    markers = markers_of(one)
    spreads = one.to_df().div(one.to_df().sum(axis=1), axis=0).groupby(one.obs["name"]).mean()
    markers["top"] += ["absent"]
    markers["no/thing"] = [(spreads.std() / spreads.mean()).idxmin()]
    with pytest.warns(td.Note) as notes:
        td.refine(one, markers=markers)
    assert [("absent" in str(n.message), "no/thing" in str(n.message)) for n in notes] == [
        (True, False),
        (False, True),
    ]
    assert right(one) > 0.95
    assert one.obs["domain_marks"].isna().all()
    guided = one.uns["domain"]["guided"]
    assert (guided["missing_genes"], guided["silent_names"]) == (["absent"], ["no/thing"])


def test_markers_of_some_regions_are_kept_by_marks_and_replaced_by_markers(one):
    td.refine(one, markers=markers_of(one, ["top", "island"]))
    assert ari(one.obs["domain"], one.obs["name"]) > 0.95
    td.refine(one, markers=markers_of(one, ["top", "upper"]))
    td.refine(one, strokes(one, ["lower", "bottom"]))
    assert ari(one.obs["domain"], one.obs["name"]) > 0.95
    assert [name for name in NAMES if name not in one.obs["domain"].cat.categories] == ["island"]


def test_marks_drawn_by_a_weak_modality_raise_its_weight():
    coordinates, places = grid(24)
    adata, rng = counted(coordinates, layered()(places)), np.random.default_rng(0)
    adata.obs["name"] = np.where(np.sin(9 * places[:, 0]) > 0, "dark", "pale")
    stain = (adata.obs["name"] == "dark").to_numpy()[:, None] + rng.normal(0, 0.2, (adata.n_obs, 2))
    td.find_domains(adata, 4, modalities={"stain": stain}, weights={"stain": 0.01})
    refiner = Refiner(adata)
    assert refiner.update(refiner.marks).weights["stain"] < 0.1
    td.refine(adata, adata.obs["name"].sample(30, random_state=0), n_domains=2)
    assert adata.uns["domain"]["guided"]["weights"]["stain"] > 0.5
    assert right(adata) > 0.9


def test_the_left_out_accuracy_tells_real_regions_from_invented_ones(one):
    real = one.obs["name"].sample(30, random_state=0)
    invented = pd.Series(np.random.default_rng(0).permutation(real.array), real.index)
    found = [td.refine(one, marks, copy=True).uns["domain"]["guided"] for marks in (real, invented)]
    assert found[0]["accuracy"] > 0.85
    assert found[1]["accuracy"] < 0.45


def test_a_result_without_votes_or_components_gets_them(one):
    del one.obsm["domain_components"]
    one.obsm.pop("domain_votes", None)
    td.refine(one, strokes(one, ["top", "island"]))
    assert ari(one.obs["domain"], one.obs["name"]) > 0.95
    assert one.obsm["domain_components"].shape == one.obsm["X_domain"].shape


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"spot1": "a", "ghost": "b"}, "unknown: 'ghost'"),
        ({"a": ["spot1", "spot2"], "b": ["spot1"]}, "'spot1' the names 'a', 'b'"),
        ({"spot1": "a", "spot2": "A"}, "only one name"),
        ({f"spot{i}": f"name{i}" for i in range(200)}, "limit is 100"),
        ("nowhere", "neither a file nor a column"),
        (None, "Give marks"),
    ],
)
def test_bad_marks_leave_the_result_whole(one, fitted, marks, message):
    with pytest.raises(td.InputError, match=message):
        td.refine(one, marks)
    pd.testing.assert_frame_equal(one.obs, fitted[0].obs)
    assert "guided" not in one.uns["domain"]


def test_names_and_marks_follow_a_rename_and_a_recut(one):
    td.refine(one, strokes(one))
    td.rename(one, {"top": "roof"})
    td.refine(one)
    assert set(one.obs["domain"]) == {"roof", *NAMES[1:]}
    td.recut(one, 4)
    assert sum(" + " in name for name in one.obs["domain"].cat.categories) == 1
    merged = one.obs["domain"].astype(str)
    td.refine(one)
    assert (one.obs["domain"].astype(str) == merged).all()


def test_the_commands_take_marks(one, tmp_path):
    anndata.AnnData(one.X, one.obs[[]], one.var, obsm={"spatial": one.obsm["spatial"]}).write_h5ad(
        tmp_path / "in.h5ad"
    )
    marks = strokes(one, ["top", "island"]).rename("domain").rename_axis("barcode")
    marks.to_csv(tmp_path / "marks.csv")
    options = ["--marks", tmp_path / "marks.csv", "--labels-only", "--domains", 5]
    assert command("run", tmp_path / "in.h5ad", "-o", tmp_path / "out", *options).exit_code == 0
    labels = pd.read_csv(tmp_path / "out" / "domains.csv", index_col="barcode")["domain"]
    assert ari(labels[one.obs_names], one.obs["name"]) > 0.95
    assert (labels[marks.index] == marks).all()


def test_kernels_and_ridge_match_the_plain_formulas(one):
    refiner = Refiner(one)
    alike = refiner.update(strokes(one).reindex(one.obs_names)).steering.likeness
    own, rows = alike.evidence, np.arange(0, one.n_obs, 20)
    local, fine, wide, place = (
        cdist(space, space[rows], "sqeuclidean")
        for space in (own.local, own.fine, own.wide, own.places)
    )
    falls = likeness.PLACE_FALL * np.sqrt(place) + likeness.WIDE_FALL * wide
    plain = (
        likeness.PLACE * likeness.PLACE_GROWTH**alike.scale * np.exp(-falls)
        + likeness.LOCAL * np.exp(-likeness.LOCAL_FALL * local)
        + likeness.FINE * np.exp(-likeness.FINE_FALL * fine)
        + likeness.VOTES * own.votes @ own.votes[rows].T
        + likeness.DOMAINS * alike.members @ alike.members[rows].T
    )
    targets = np.random.default_rng(0).normal(size=(len(rows), 2))
    oracle = KernelRidge(2, kernel="precomputed").fit(plain[rows], targets).predict(plain)
    found = likeness.kernel_ridge(alike, rows, targets, 2, one.n_obs)
    np.testing.assert_allclose(found, oracle, atol=2e-3)


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, 3, 40, 5000])), min_size=1))
def test_thinning_and_folds_lose_no_name(pairs):
    names, sizes = np.transpose(pairs)
    every = Strokes(
        np.arange(sizes.sum()), names.repeat(sizes), np.arange(len(sizes)).repeat(sizes)
    )
    thinned = every.thinned(50)
    assert len(thinned.rows) <= 56
    folds = thinned.folds(5)
    for fold in range(5):
        assert set(thinned.names[folds != fold]) == set(names)
