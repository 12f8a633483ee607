"""report.html, in Chromium, and the parts that it is made from."""

import re

import numpy as np
import pandas as pd
import pytest
from browsing import MARKUP, chromium, opened, unpacked
from builders import ari, cohort, layered
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from playwright.sync_api import expect
from scipy import sparse

import tissuedomains as td
from tissuedomains.images.slide import array_slide
from tissuedomains.outputs import kept
from tissuedomains.outputs.report import page
from tissuedomains.outputs.report.identity import lasting_names
from tissuedomains.outputs.report.packing import packed_counts
from tissuedomains.outputs.report.scan import Scan
from tissuedomains.outputs.report.template import joined_script


def report(folder, sections, **options):
    td.write_results(sections, folder, plots="none", **options)
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def found(simulated):
    adata = simulated.copy()
    td.find_domains(adata, 6)
    best = td.find_markers(adata).query("domain == '2'")["feature"].iloc[0]
    adata.var = adata.var.rename(index={best: MARKUP})
    adata.uns["domain"]["notes"] = [MARKUP]
    return adata


@pytest.fixture(scope="module")
def address(found, tmp_path_factory):
    best = td.find_markers(found).query("domain == '2'")["feature"][1:6]
    return report(
        tmp_path_factory.mktemp("report"),
        {"<b>sample": found},
        annotation="true_domain",
        cell_types="true_domain",
        signatures={"second/layer": best.tolist()},
        border="1",
    )


def test_exploring(browser, address, found):
    with opened(browser, address) as tab:
        domain, *_, barcode = tab.hover(0.5, 0.8)
        assert domain == found.obs["domain"][barcode]

        tab.choose("2")
        markers = td.find_markers(found).query("domain == '2'")["feature"].head(10).tolist()
        assert tab(".chip").all_text_contents() == markers
        assert markers[0] == MARKUP
        commonest = found.obs["true_domain"][found.obs["domain"] == "2"].mode()[0]
        expect(tab(".card")).to_contain_text(f"enrichment{commonest}")
        expect(tab(".card")).to_contain_text("Name it second/layer")
        expect(tab(".card")).to_contain_text("Separate pieces1")

        counts = found[barcode].to_df().iloc[0]
        tab.search(counts.idxmax().upper())
        expect(tab("#legend")).to_contain_text("counts per 10,000")
        gene, value = tab.hover(0.5, 0.8)[1].rsplit(": ", 1)
        assert gene == counts.idxmax()
        assert float(value) == pytest.approx(1e4 * counts.max() / counts.sum(), rel=0.01)

        tab("#colour-by").select_option(label="Annotation")
        expect(tab("#legend li")).to_have_text(found.obs["true_domain"].cat.categories.tolist())

        tab("#open-tables").click()
        expect(tab("#domain-table")).to_contain_text(markers[1])
        expect(tab("#gradients polyline")).to_have_count(kept.KEPT_PROFILES)
        expect(tab("#notes")).to_contain_text(MARKUP)
        expect(tab("#methods")).to_contain_text("6 clusters")


def test_everything_follows_the_count(browser, address, found):
    with opened(browser, address) as tab:
        before, barcode = tab.colours(), tab.hover(0.5, 0.8)[-1]
        for count in (3, 8):
            tab("#count").fill(str(count))
            cut = td.recut(found, count, copy=True).obs
            expect(tab("#status")).to_contain_text(
                f"ARI {ari(cut['domain'], cut['true_domain']):.3f}"
            )
            tab.hover(0.5, 0.2)
            shown = float(tab.hover(0.5, 0.8)[1].split()[1])
            assert shown == pytest.approx(cut["domain_confidence"][barcode], abs=0.011)
            now = tab.colours()
            assert len(set(now.values())) == count
            assert len(now.items() & before.items()) == min(count, 6)
        tab("#open-tables").click()
        sizes = tab("#domain-table td:nth-child(2)").all_text_contents()
        expected = cut["domain"].value_counts(sort=False)
        assert [int(text.split()[0]) for text in sizes] == expected.tolist()


def test_names_and_marks_are_kept_and_applied(browser, address, found, tmp_path):
    with opened(browser, address) as tab:
        tab.rename("1", MARKUP)
        tab.rename("2", "=1+1")
        tab("#brush").click()
        tab.drag((0.4, 0.3), (0.6, 0.3))
        tab("#new-name").fill('new, "one"')
        tab.page.keyboard.press("Enter")
        tab("#lasso").click()
        tab.drag((0.4, 0.6), (0.6, 0.6), (0.6, 0.75), (0.4, 0.75))
        status = tab("#status").inner_text()
        tab.drag((0.4, 0.4), (0.6, 0.4), (0.5, 0.5))
        assert tab("#status").inner_text() != status
        tab.page.keyboard.press("Control+z")
        assert tab.settled()("#status").inner_text() == status

        tab.page.reload()
        assert tab.settled().names() == [MARKUP, "=1+1", "3", "4", "5", "6", 'new, "one"']
        assert tab("#status").inner_text() == status
        tab("#open-saving").click()
        names = tab.download("#download-names", tmp_path / "names.csv")
        marks = tab.download("#download-marks", tmp_path / "marks.csv")
        tab.page.keyboard.press("Escape")
        with Image.open(tab.download("#open-export", tmp_path / "view.png")) as picture:
            assert len(picture.getcolors(10**6)) > 100

        tab.page.goto(report(tmp_path / "other", {"<b>sample": td.recut(found, 5, copy=True)}))
        assert tab.settled().names() == ["1", "2", "3", "4", "5"]

    assert "'=1+1" in names.read_text()
    renamed = td.rename(found, names, copy=True).obs["domain"]
    assert renamed.cat.categories.tolist() == [MARKUP, "=1+1", "3", "4", "5", "6"]
    table = pd.read_csv(marks, index_col="barcode")["domain"].str.removeprefix("'")
    assert set(table) == {"=1+1", 'new, "one"'}
    assert f"{len(table)}" in status
    assert (td.refine(found, marks, copy=True).obs["domain"][table.index] == table).all()


def test_a_cohort_by_keyboard_and_touch_in_a_narrow_window(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_ENTRIES", 30_000)
    sections = dict(zip("ab", cohort([layered(), layered(1.5)], side=14, n_genes=120), strict=True))
    td.find_domains(sections, 4)
    narrow = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
    with opened(browser, report(tmp_path, sections), **narrow) as tab:
        keyboard, whole = tab.page.keyboard, tab.scale()
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
        touch, (x, y) = tab.page.context.new_cdp_session(tab.page), tab.point(0.5, 0.5)
        for kind, gap in (("touchStart", 30), ("touchMove", 60), ("touchEnd", 0)):
            fingers = [{"x": x + side * gap, "y": y} for side in (-1, 1) if gap]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        assert tab.scale() == pytest.approx(2 * whole, rel=0.01)

        tab("#canvas").focus()
        for key in ("+", "ArrowUp", "Enter"):
            keyboard.press(key)
        expect(tab(".chosen")).to_have_count(1)
        tab(".chip").first.focus()
        keyboard.press("Enter")
        gene = tab.settled()(".chip:focus").inner_text()
        tab("#section").select_option("b")
        tab.page.set_viewport_size({"width": 380, "height": 700})
        assert tab.scale() == pytest.approx(3 * whole, rel=0.06)
        expect(tab("#legend h2")).to_contain_text(gene)

        tab("#canvas").focus()
        for _ in range(12):
            keyboard.press("+")
        assert tab.scale() < 10 * whole
        tab("#search").fill("gene1")
        expect(tab("#matches")).to_contain_text("not in this file")
        tab("#open-tables").tap()
        share = (sections["b"].obs["domain"] == "1").mean()
        expect(tab("#shares tbody tr").nth(1)).to_contain_text(f"b{share:.1%}")


@given(st.integers(0, 99), st.sampled_from([1, 0.37]), st.sampled_from([0, 0.002, 0.3]))
def test_packed_counts_read_back(seed, unit, density):
    rng = np.random.default_rng(seed)
    dense = unit * rng.integers(1, 600, (5, 700)) * (rng.random((5, 700)) < density)
    packed = packed_counts(sparse.csr_array(dense.astype(np.float32)), np.ones(5))
    gaps, counts = (unpacked(packed[name]["small"]).astype(int) for name in ("gaps", "counts"))
    gaps[gaps == 255] = unpacked(packed["gaps"]["large"])
    counts[counts == 255] = unpacked(packed["counts"]["large"])
    ends, read = np.cumsum(unpacked(packed["lengths"]), dtype=int)[:-1], np.zeros(dense.shape)
    for row, own, values in zip(read, np.split(gaps, ends), np.split(counts, ends), strict=True):
        row[np.cumsum(own)] = values
    slack = 0 if unit == 1 else dense.max(axis=0) / 250
    assert (np.abs(read * unpacked(packed["steps"]) - dense) <= slack).all()


@given(arrays(int, (4, 6), elements=st.integers(0, 9)))
def test_the_largest_overlap_keeps_its_name_and_names_stay_unique(overlaps):
    old = ["a", "2", "5", "6"]
    names = lasting_names(overlaps, old, old)
    assert len(set(names)) == 6
    assert all(overlaps[old.index(name), new] for new, name in enumerate(names) if name in old)
    if overlaps.any():
        first, heir = np.unravel_index(overlaps.argmax(), overlaps.shape)
        assert names[heir] == old[first]


@pytest.mark.parametrize("most_pixels", [1e6, 2e4])
def test_a_part_of_the_scan_lies_where_its_matrix_says(most_pixels):
    rows, columns = np.mgrid[:1200, :700]
    pixels = np.dstack([columns // 3, rows // 5, 0 * rows]).astype(np.uint8)
    turned = np.array([[0, 2, 30], [2, 0, 10], [0, 0, 1.0]])
    image, matrix = Scan(array_slide(pixels, ""), turned).around(
        np.array([[20, 50], [580, 400]]), most_pixels
    )
    assert most_pixels / 4.5 < image.width * image.height <= most_pixels
    for spot in ([40, 60, 1], [550, 300, 1]):
        (x, y, _), (column, row, _) = turned @ spot, np.rint(matrix @ spot).astype(int)
        assert np.asarray(image)[row, column, :2] == pytest.approx([x / 3, y / 5], abs=2)


def test_the_script_declares_each_name_once():
    """Its modules share one scope, which the linter does not know."""
    names = re.findall(r"^(?:async )?(?:function|const|let|class) (\w+)", joined_script(), re.M)
    assert len(names) == len(set(names)) > 100
