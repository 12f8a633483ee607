"""One full run, renamed with awkward text, and everything that it writes."""

import io
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from builders import ari, command, write_space_ranger
from playwright.sync_api import expect, sync_playwright

MARKUP = "</script><img src=x onerror=alert(1)>"
NAMES = {"1": MARKUP, "2": "=1+1", "5": "deep", "6": "deep"}


@pytest.fixture(scope="module")
def found(simulated, tmp_path_factory):
    root = tmp_path_factory.mktemp("full")
    source = write_space_ranger(simulated, root / "<b>sample")
    simulated.obs["true_domain"].to_csv(root / "truth.csv")
    options = ["--domains", 6, "--annotation", root / "truth.csv", "--figures", "png"]
    assert command("run", source, "-o", root / "found", *options).exit_code == 0
    return root / "found"


@pytest.fixture(scope="module")
def named(found):
    table = found.parent / "names.csv"
    pd.DataFrame(NAMES.items(), columns=["Domain", "Name"]).to_csv(table, sep=";", index=False)
    result = command("rename", found, table, "-o", found.parent / "named", "--figures", "svg")
    assert result.exit_code == 0
    return found.parent / "named"


def test_names_reach_every_output(found, named):
    before, after = (
        pd.read_csv(one / "domains.csv", dtype=str)["domain"] for one in (found, named)
    )
    assert (after == before.replace(NAMES | {"2": "'=1+1"})).all()
    columns = {
        "markers": "domain",
        "areas": "domain",
        "loupe": "domain",
        "xenium_explorer": "group",
    }
    for name, column in columns.items():
        assert set(pd.read_csv(named / f"{name}.csv", dtype=str)[column]) == set(after)
    stems = [
        {path.stem for path in folder.glob(kind)}
        for folder, kind in ((found, "*.png"), (named, "*.svg"))
    ]
    assert stems[0] == stems[1] >= {"domains", "dice", "marker_heatmap", "channels", "confidence"}
    assert json.loads((named / "run.json").read_text())["scores"]["ari"] < 0.95
    (found.parent / "wrong.csv").write_text("domain,name\n9,x\n")
    assert (
        "no domain '9'"
        in command("rename", found, found.parent / "wrong.csv", "-o", named / "x").stderr
    )


def test_qupath_outlines_read_back_as_the_same_labels(found):
    features = json.loads((found / "qupath.geojson").read_text())["features"]
    assert features[0]["properties"]["classification"] == {"name": "1", "color": [0, 114, 178]}
    shown = command("compare", found, "--annotation", found / "qupath.geojson").stdout
    row = pd.read_csv(io.StringIO(shown)).iloc[0]
    assert (row["ari"], row["dice"]) == (1, 1)
    assert row["n_spots"] == len(pd.read_csv(found / "domains.csv"))


def test_compare_scores_every_pair(found, named):
    files = [found / "domains.csv", named / "loupe.csv", found.parent / "truth.csv"]
    table = pd.read_csv(io.StringIO(command("compare", *files).stdout))
    first, last = pd.read_csv(files[0])["domain"], pd.read_csv(files[2])["true_domain"]
    assert len(table) == 3
    assert table["ari"][1] == pytest.approx(ari(first, last), abs=1e-4)
    assert table["silhouette"][0] > table["silhouette_against"][0] > 0
    assert "nothing to compare" in command("compare", found).stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_tissuumaps_project_is_valid_and_holds_no_markup(named):
    from tissuumaps_schema import current

    text = (named / "tissuumaps.tmap").read_text()
    project = current.Project.model_validate(json.loads(text))
    assert (named / project.layers[0].tile_source.removesuffix(".dzi")).is_file()
    markers = pd.read_csv(named / project.marker_files[0].path, dtype=str)
    colours = json.loads(project.marker_files[0].expected_header.cb_gr_dict)
    assert set(markers["domain"]) == set(colours)
    assert "<" not in text + "".join(colours)


@pytest.fixture
def page(named):
    if not (chromium := shutil.which("chromium") or os.environ.get("CHROMIUM")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        opened, problems = browser.new_page(), []
        for event in ("pageerror", "dialog"):
            opened.on(event, lambda problem: problems.append(problem))
        opened.on(
            "request", lambda one: one.url.startswith(("file:", "data:")) or problems.append(one)
        )
        opened.goto((named / "report.html").as_uri())
        opened.wait_for_selector("body[data-drawn]")
        yield opened
        browser.close()
    assert problems == []


def test_the_report_lists_markers_and_keeps_names_as_text(page, named):
    best = pd.read_csv(named / "markers.csv").query("domain == 'deep'")["feature"].iloc[0]
    expect(page.locator("table.domains tr", has_text="deep")).to_contain_text(best)
    expect(page.locator("#legend")).to_contain_text(MARKUP)
    expect(page.locator(".annotation")).to_contain_text("deposit")
    expect(page.locator("#methods")).to_contain_text("6 clusters were then regrouped into 5")
    assert page.locator("img, b").count() == 0


def test_the_report_responds_to_every_control(page, named):
    pictures = []

    def assert_redrawn():
        page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        pictures.append(page.evaluate("() => canvas.toDataURL()"))
        assert pictures[-1] not in pictures[-2:-1]

    assert_redrawn()
    box = page.locator("#canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.8
    page.mouse.move(x, y)
    barcode, domain = page.locator("#tip").inner_text().split("\n")[:2]
    assert domain == "domain " + pd.read_csv(named / "domains.csv", index_col=0)["domain"][barcode]
    page.mouse.click(x, y)
    expect(page.locator("#markers h3")).to_have_text("Markers of deep")
    assert_redrawn()
    for act in (
        lambda: page.locator("#markers button").first.click(),
        lambda: page.locator("#fade").fill("20"),
        lambda: page.locator("#mode").select_option("annotation"),
        lambda: page.locator("#mode").select_option("domain"),
        lambda: page.locator("#count").fill("0"),
        lambda: (page.mouse.move(x, y), page.mouse.wheel(0, -200), page.wait_for_timeout(100)),
        lambda: (page.mouse.down(), page.mouse.move(x + 50, y), page.mouse.up()),
    ):
        act()
        assert_redrawn()
    assert page.locator("#legend button").count() == 2
    assert np.isfinite(page.evaluate("() => state.camera.zoom"))
