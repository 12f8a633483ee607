"""What a figure shows, read from its pixels and its files."""

import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, concat
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from PIL import Image
from scipy.spatial.distance import cdist

import tissuedomains as td
from tissuedomains.api.gradients import find_gradients
from tissuedomains.api.structures import find_structures
from tissuedomains.plotting import raster
from tissuedomains.plotting.colours import colours_of, palette

AWKWARD = ["$a^$", "_hidden", "皮质 <b>"]


def strip(count=600, size=(3000, 1000), names=("1", "2", "3"), seed=0):
    """Cells in bands from left to right, with a gene for each band."""
    rng = np.random.default_rng(seed)
    places = rng.random((count, 2)) * size
    codes = (places[:, 0] / size[0] * len(names)).astype(int)
    counts = rng.poisson(1 + 6 * (codes[:, None] == np.arange(12))).astype(np.float32)
    labels = pd.Categorical.from_codes(codes, names)
    return AnnData(
        counts,
        pd.DataFrame({"domain": labels, "domain_confidence": places[:, 1] / size[1]}).rename(str),
        pd.DataFrame(index=[f"$g^{number}" for number in range(12)]),
        obsm={"spatial": places},
        uns={"spatial_in_microns": True},
    )


def colours_at(path, ax, places):
    pixels = np.asarray(Image.open(path).convert("RGB"))
    x, y = ax.transData.transform(places).T
    return [
        "#" + one.tobytes().hex() for one in pixels[(len(pixels) - y).astype(int), x.astype(int)]
    ]


def texts_in(path):
    return re.findall(r"<text[^>]*>([^<]*)</text>", path.read_text(encoding="utf-8"))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.floats(0.1, 9), st.integers(0, 99))
def test_each_pixel_shows_its_nearest_spot(count, radius, seed):
    centres = np.random.default_rng(seed).integers(-5, 35, (count, 2)) + 0.5
    covered = raster.cover(centres, radius, (20, 30))
    distances = cdist(np.argwhere(np.ones((20, 30)))[:, ::-1] + 0.5, centres)
    owners, nearest = covered.owners.ravel(), distances.min(axis=1)
    shown = raster.painted(covered, np.full((count, 4), 255, np.uint8))[..., 3].ravel()
    np.testing.assert_allclose(distances[owners >= 0, owners[owners >= 0]], nearest[owners >= 0])
    assert (shown[nearest <= max(radius - 0.51, 0)] == 255).all()
    assert (shown[nearest > radius + 0.5] == 0).all()


def test_nearly_every_cell_of_a_dense_section_has_pixels_of_its_own(tmp_path):
    adata = strip(140_000, (7000, 3000))
    adata.obs["domain"] = np.random.default_rng(0).permutation(adata.obs["domain"].array)
    figure = td.pl.domains(adata, save=tmp_path / "a.png")
    shown = colours_at(tmp_path / "a.png", figure.axes[0], adata.obsm["spatial"])
    assert np.mean(shown == adata.obs["domain"].map(colours_of(adata, "domain"))) > 0.9
    assert figure.axes[0].images[0].get_array().shape[1] > 2000


def test_size_resolution_crop_and_palette_are_as_asked(tmp_path):
    adata, chosen = strip(), {"2": "black"}
    style = {"width": 50.8, "height": 38.1, "dpi": 200, "crop": (900, 0, 2100, 800)}
    with matplotlib.rc_context({"savefig.bbox": "tight", "savefig.dpi": 50}):
        (ax,) = td.pl.domains(adata, palette=chosen, save=tmp_path / "a.png", **style).axes
    with Image.open(tmp_path / "a.png") as image:
        assert (image.size, round(image.info["dpi"][0])) == ((400, 300), 200)
    assert (ax.get_xlim(), ax.get_ylim()) == ((900, 2100), (800, 0))
    inside = adata[(np.abs(adata.obsm["spatial"] - [1500, 400]) < [450, 380]).all(axis=1)]
    assert set(colours_at(tmp_path / "a.png", ax, inside.obsm["spatial"])) == {"#000000"}
    assert np.ptp(ax.lines[0].get_xdata()) == 200
    assert ax.texts[0].get_text() == "200 µm"


def test_the_picture_lies_under_its_spots(tmp_path):
    adata, picture = strip(size=(1000, 1000)), np.zeros((100, 100, 3), np.uint8)
    picture[:20, 60:, 0] = 255
    record = {"images": {"hires": picture}, "scalefactors": {"tissue_hires_scalef": 0.1}}
    adata.uns["spatial"] = {"one": record}
    (ax,) = td.pl.domains(adata, alpha=0, save=tmp_path / "a.png").axes
    shown = colours_at(tmp_path / "a.png", ax, [[612, 188], [588, 188], [612, 212]])
    assert shown == ["#ff0000", "#000000", "#000000"]


def test_text_stays_editable_and_is_never_maths(tmp_path):
    adata, before = strip(names=AWKWARD), dict(matplotlib.rcParams)
    figure = td.pl.domains(adata, save=[tmp_path / "a.svg", tmp_path / "a.pdf"])
    figure.savefig(tmp_path / "b.svg")
    for name in ("a.svg", "b.svg"):
        assert {"$a^$", "_hidden", "皮质 &lt;b&gt;"} < set(texts_in(tmp_path / name))
    assert b"/FontFile2" in (pdf := (tmp_path / "a.pdf").read_bytes())
    assert b"/Type3" not in pdf
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("joined", [False, True])
def test_sections_get_a_panel_each_with_one_legend_and_one_scale(joined, tmp_path):
    cohort = {"$left^": strip(), "right": strip(400, (2000, 1000), ("2", "3"), 1)}
    given = cohort
    if joined:
        given = concat(cohort, label="sample", index_unique="-", uns_merge="same")
    figure = td.pl.domains(given, save=tmp_path / "a.png")
    assert [ax.get_title() for ax in figure.axes] == list(cohort)
    (legend,) = filter(None, (ax.get_legend() for ax in figure.axes))
    assert [text.get_text() for text in legend.get_texts()] == ["1", "2", "3"]
    for ax, one in zip(figure.axes, cohort.values(), strict=True):
        shown = colours_at(tmp_path / "a.png", ax, one.obsm["spatial"])
        assert np.mean(shown == np.array(palette(3))[one.obs["domain"].astype(int) - 1]) > 0.99
    assert np.ptp([ax.transData.get_matrix()[0, 0] for ax in figure.axes]) < 1e-9


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("confidence", "Confidence"),
        ("genes", "Log-normalised expression"),
        ("marker_heatmap", "Mean expression (z-score)"),
        ("each_domain", "2: $a^$"),
        ("boxes", "$g^0"),
        ("violins", "$a^$"),
    ],
)
def test_plots_of_a_list_say_what_they_show(name, label, tmp_path):
    cohort = [strip(200, names=AWKWARD[:2], seed=seed) for seed in range(2)]
    cohort[0].uns["simulated"] = True
    getattr(td.pl, name)(cohort, dpi=50, save=tmp_path / "a.svg")
    assert {label, "(simulated data)"} <= set(texts_in(tmp_path / "a.svg"))


@pytest.mark.parametrize("size", [(3000, 1000), (9000, 200), (200, 9000)])
def test_twenty_long_names_stay_on_the_page_and_off_the_map(size, tmp_path):
    names = [f"{'tumour margin ' * (1 + number % 3)}{number}" for number in range(20)]
    figure = td.pl.domains(strip(size=size, names=names), dpi=100, save=tmp_path / "a.png")
    legend, page = figure.axes[0].get_legend().get_window_extent(), figure.bbox.padded(1)
    assert page.contains(*legend.min)
    assert page.contains(*legend.max)
    assert not legend.overlaps(figure.axes[0].bbox)


def test_plots_draw_into_given_axes_and_show_on_request(monkeypatch):
    shown, adata = [], strip(200)
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(True))
    figure, axes = pyplot.subplots(2, 2)
    assert td.pl.domains(adata, "domain_confidence", ax=axes[0, 0], show=False) is figure
    td.pl.marker_heatmap(adata, ax=axes[0, 1])
    assert not shown
    td.pl.genes(adata, ["$G^0", "$g^1"], ax=axes[1], show=True)
    assert shown
    assert all(ax.has_data() for ax in axes.flat)
    assert figure.axes[4].get_ylabel() == "domain_confidence"
    with pytest.raises(td.InputError, match="3 panels, and ax has 1"):
        td.pl.each_domain(adata, ax=axes[0, 0])
    pyplot.close(figure)


def test_the_heat_map_holds_standardised_means(tmp_path):
    adata = strip()
    names = adata.var_names[:4].tolist()
    logged = np.log1p(adata.to_df().div(adata.X.sum(axis=1), axis=0) * 1e4)[names]
    naive = (logged.groupby(adata.obs["domain"]).mean() - logged.mean()) / logged.std()
    ax = td.pl.marker_heatmap(adata, names, dpi=50, save=tmp_path / "a.png").axes[0]
    order = [text.get_text() for text in ax.get_yticklabels()]
    np.testing.assert_allclose(ax.collections[0].get_array(), naive.loc[order], atol=1e-4)


def test_colours_follow_the_palette_then_scanpy_then_the_number():
    adata = strip()
    assert colours_of(adata[adata.obs["domain"] != "1"], "domain")["3"] == palette(3)[2]
    adata.uns["domain_colors"] = np.array(["red", "#00FF00", "blue"])
    assert list(colours_of(adata, "domain", {1: "k"}).values()) == ["#000000", "#00ff00", "#0000ff"]
    assert colours_of(adata, "domain", "tab10")["2"] == "#ff7f0e"
    assert len(set(palette(256))) == 256


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ({"width": 7}, "from 20 to 2000 millimetres"),
        ({"width": 2000, "height": 2000, "dpi": 1200}, "million pixels"),
        ({"crop": (5000, 0, 6000, 10)}, "around some spots"),
        ({"palette": ["red"]}, "1 colours for 3 labels"),
        ({"palette": "nonesuch"}, "not a colour"),
        ({"palette": {"9": "red"}}, "the labels are"),
        ({"key": "nonesuch"}, "no column"),
        ({"font": "nonesuch"}, "no font"),
    ],
)
def test_an_impossible_figure_is_refused(style, message, tmp_path):
    with pytest.raises(td.InputError, match=message):
        td.pl.domains(strip(50), save=tmp_path / "a.png", **style)
    assert not list(tmp_path.iterdir())


def test_composition_shows_the_mean_over_samples_that_have_the_domain(tmp_path):
    rows = [("a", "1", "T", 1, 2), ("b", "1", "T", 0.5, 1), ("b", "1", "$B^", 0.5, 1)]
    rows += [("b", "2", "T", 0, 0), ("b", "2", "$B^", 1, 4)]
    table = pd.DataFrame(rows, columns=["sample", "domain", "cell_type", "share", "enrichment"])
    (ax,) = td.pl.composition(table, save=tmp_path / "a.svg").axes
    widths = [np.ptp(part.vertices[:, 0]) for part in ax.collections[0].get_paths()]
    assert widths == [0.75, 0.25, 0, 1]
    ax = td.pl.enrichment(table, save=tmp_path / "a.svg").axes[0]
    np.testing.assert_allclose(ax.collections[0].get_array(), [[np.log2(1.5), -3], [0, 2]])
    assert {"$B^", "Enrichment (log2)"} < set(texts_in(tmp_path / "a.svg"))
    with pytest.raises(td.InputError, match="score_signatures"):
        td.pl.signatures(table)


def test_structures_are_numbered_as_in_their_table(tmp_path):
    table = find_structures(adata := strip(names=AWKWARD))
    (ax,) = td.pl.structures(adata, AWKWARD[1], save=tmp_path / "a.svg").axes
    (number,) = (text for text in ax.texts if text.get_text().isdecimal())
    assert table.set_index("structure")["domain"][int(number.get_text())] == AWKWARD[1]
    assert 1000 < number.get_position()[0] < 2000
    (ax,) = td.pl.structure_sizes(table, save=tmp_path / "a.svg").axes
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], table["area"])


def test_gradients_show_the_strongest_features_in_the_order_of_their_peaks(tmp_path):
    found = find_gradients(strip(names=AWKWARD), layers="all")
    (ax,) = td.pl.gradients(found, save=tmp_path / "a.svg").axes
    shown = [text.get_text() for text in ax.get_legend().get_texts()]
    assert shown == ["$g^0", "$g^1", "$g^2"]
    assert [int(line.get_xdata()[line.get_ydata().argmax()]) for line in ax.lines[:3]] == [0, 1, 2]
