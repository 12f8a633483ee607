"""One full run, renamed with awkward text, and everything that it writes."""

import io
import json

import pandas as pd
import pytest
from builders import ari, command, write_space_ranger

MARKUP = "</script><img src=x onerror=alert(1)>"
NAMES = {"1": MARKUP, "2": "=1+1", "5": "deep", "6": "deep"}


@pytest.fixture(scope="module")
def found(simulated, tmp_path_factory):
    root = tmp_path_factory.mktemp("full")
    source = write_space_ranger(simulated, root / "<b>sample")
    simulated.obs["true_domain"].to_csv(root / "truth.csv")
    options = ["--domains", 6, "--annotation", root / "truth.csv"]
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
        assert set(pd.read_csv(next(named.glob(f"*/{name}.csv")), dtype=str)[column]) == set(after)
    stems = [
        {path.stem for path in folder.glob(kind)}
        for folder, kind in ((found, "figures/*.png"), (named, "figures/*.svg"))
    ]
    assert stems[0] == stems[1] >= {"domains", "dice", "marker_heatmap", "marker_maps"}
    assert json.loads((named / "run.json").read_text())["scores"]["ari"] < 0.95
    (found.parent / "wrong.csv").write_text("domain,name\n9,x\n")
    assert (
        "no domain '9'"
        in command("rename", found, found.parent / "wrong.csv", "-o", named / "x").stderr
    )


def test_qupath_outlines_read_back_as_the_same_labels(found):
    features = json.loads((found / "exports/qupath.geojson").read_text())["features"]
    assert features[0]["properties"]["classification"] == {"name": "1", "color": [0, 114, 178]}
    shown = command("compare", found, "--annotation", found / "exports/qupath.geojson").stdout
    row = pd.read_csv(io.StringIO(shown)).iloc[0]
    assert (row["ari"], row["dice"]) == (1, 1)
    assert row["n_spots"] == len(pd.read_csv(found / "domains.csv"))


def test_compare_scores_every_pair(found, named):
    files = [found / "domains.csv", named / "exports/loupe.csv", found.parent / "truth.csv"]
    table = pd.read_csv(io.StringIO(command("compare", *files).stdout))
    first, last = pd.read_csv(files[0])["domain"], pd.read_csv(files[2])["true_domain"]
    assert len(table) == 3
    assert table["ari"][1] == pytest.approx(ari(first, last), abs=1e-4)
    assert table["silhouette"][0] > table["silhouette_against"][0] > 0
    assert "nothing to compare" in command("compare", found).stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_tissuumaps_project_is_valid_and_holds_no_markup(named):
    from tissuumaps_schema import current

    text = (named / "exports/tissuumaps.tmap").read_text()
    project = current.Project.model_validate(json.loads(text))
    assert (named / "exports" / project.layers[0].tile_source.removesuffix(".dzi")).is_file()
    markers = pd.read_csv(named / "exports" / project.marker_files[0].path, dtype=str)
    colours = json.loads(project.marker_files[0].expected_header.cb_gr_dict)
    assert set(markers["domain"]) == set(colours)
    assert "<" not in text + "".join(colours)


def test_plot_draws_a_stored_result_for_a_paper(found, tmp_path):
    options = ["--plots", "domains", "--figures", "svg,pdf", "--figure-width", 50.8, "--dpi", 100]
    done = command("plot", found, "-o", tmp_path, *options, "--palette", "2=#123456")
    assert done.exit_code == 0
    assert {path.name for path in tmp_path.iterdir()} == {"domains.svg", "domains.pdf", "run.json"}
    drawing = (tmp_path / "domains.svg").read_text(encoding="utf-8")
    assert 'width="144pt"' in drawing
    assert "#123456" in drawing
