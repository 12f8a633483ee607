import json
import subprocess
import sys
from pathlib import Path

import anndata
import pandas as pd
import pytest
from builders import ari, command, labels, write_space_ranger
from PIL import Image

from tissuedomains.core.settings import OPTIONS
from tissuedomains.outputs.folder import results_folder


@pytest.fixture(scope="module")
def source(simulated, tmp_path_factory):
    folder = write_space_ranger(simulated, tmp_path_factory.mktemp("input") / "my section")
    simulated.obs["true_domain"][5:].rename_axis("barcode").to_csv(folder / "truth.csv")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def record(folder):
    return json.loads((folder / "run.json").read_text())


def test_run_writes_what_the_api_finds(source, simulated, out):
    result = command("run", source, "-o", out, "--domains", 6, "--annotation", source / "truth.csv")
    assert result.exit_code == 0
    assert (
        set(contents(out))
        == {"run.json", *record(out)["files"]}
        > {"figures/domains.png", "report.html"}
    )
    table = pd.read_csv(out / "domains.csv", dtype={"domain": str})
    assert list(table) == ["barcode", "sample", "x", "y", "domain", "confidence"]
    assert table["barcode"].tolist() == simulated.obs_names.tolist()
    assert table[["x", "y"]].to_numpy() == pytest.approx(simulated.obsm["spatial"])
    assert set(table["sample"]) == {"my section"}
    assert table["domain"].tolist() == labels(simulated, 6).tolist()
    expected = ari(table["domain"][5:], simulated.obs["true_domain"][5:])
    assert record(out)["scores"]["ari"] == pytest.approx(expected)
    assert f"ARI {expected:.3f}" in result.stdout
    assert set(record(out)["settings"]) >= set(OPTIONS["run"])
    stored = anndata.read_h5ad(out / "result.h5ad")
    assert (stored.X != simulated.X).nnz == 0
    assert stored.obs["domain"].tolist() == table["domain"].tolist()
    with Image.open(out / "figures/domains.png") as picture:
        assert picture.width > 500


def test_options_reach_the_settings(source, out):
    options = "--preset paper --genes 150 --vote 0 --graph-steps 3 --no-image --labels-only"
    command("run", source, "-o", out, "--domains", 3, "--components", "rna=9", *options.split())
    settings = record(out)["settings"]
    assert (settings["n_genes"], settings["vote"], settings["pseudocount"]) == (150, 0, 1)
    assert list(record(out)["modalities"]) == ["rna"]
    assert record(out)["modalities"]["rna"]["components"] == 9
    assert set(contents(out)) == {"run.json", "domains.csv"}


def test_auto_shows_the_runners_up_and_recut_nests(source, out, tmp_path):
    assert "Runners-up" in command("run", source, "-o", out, "--plots", "none").stdout
    assert (
        command("recut", out, "--domains", 2, "-o", tmp_path / "two", "--labels-only").exit_code
        == 0
    )
    fine, coarse = (pd.read_csv(folder / "domains.csv") for folder in (out, tmp_path / "two"))
    assert coarse["domain"].groupby(fine["domain"]).nunique().max() == 1
    assert (coarse["domain"].nunique(), coarse["sample"][0]) == (2, "my section")


def test_the_demo_says_that_it_is_simulated(out):
    assert "simulated" in command("demo", "-o", out).stdout
    assert record(out)["simulated"]
    assert record(out)["scores"]["ari"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--domains", "many"], "number of domains"),
        (["--image", "missing.tif"], "does not exist"),
        (["--modality", "protein"], "NAME=VALUE"),
        (["--weight", "image=heavy"], "NAME=NUMBER"),
        (["--annotation", __file__], "test_command.py"),
    ],
)
def test_a_failure_leaves_nothing(source, out, options, message):
    result = command("run", source, "-o", out, *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not out.parent.exists()


def test_results_are_replaced_only_on_request_and_only_our_own(source, out):
    command("run", source, "-o", out, "--domains", 2, "--plots", "none")
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert "--overwrite" in command("run", source, "-o", out).stderr
    assert "is an input" in command("run", out / "result.h5ad", "-o", out, "--overwrite").stderr
    assert command("run", source / "missing", "-o", out, "--overwrite").exit_code == 1
    assert contents(out) == before
    command("run", source, "-o", out, "--domains", 3, "--overwrite", "--labels-only")
    assert set(contents(out)) == {"run.json", "domains.csv", "notes.txt"}
    (out / "result.h5ad").write_text("mine")
    assert "will not replace" in command("run", source, "-o", out, "--overwrite").stderr


def publish(folder, text):
    names = ["a", f"samples/{text}/b"]
    with results_folder(folder, ["run.json", *names], inputs=[], overwrite=True) as staging:
        listing = {"versions": {"tissuedomains": text}, "files": names}
        (staging / "run.json").write_text(json.dumps(listing))
        (staging / names[1]).parent.mkdir(parents=True)
        for name in names:
            (staging / name).write_text(text)


@pytest.mark.parametrize("failing_move", range(6))
def test_an_interrupt_at_any_rename_keeps_the_earlier_results(out, monkeypatch, failing_move):
    publish(out, "old")
    before, moves, replace = contents(out), iter(range(99)), Path.replace

    def interrupted(path, target):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        publish(out, "new")
    assert contents(out) == before
    assert [path.name for path in (out / "samples").iterdir()] == ["old"]


def test_two_runs_cannot_share_a_folder(source, out):
    with results_folder(out, [], inputs=[], overwrite=False):
        assert "Another run" in command("run", source, "-o", out).stderr


def test_help_imports_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "tissuedomains", "run", "--help"]
    shown = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--domains" in shown.stdout
    assert "numpy" not in shown.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it needs ulimit")
def test_a_full_disk_is_an_error_that_keeps_the_earlier_results(section, out, tmp_path):
    section.layers["large"] = section.X.toarray().astype(float)
    section.write_h5ad(tmp_path / "a.h5ad")
    run = ["run", tmp_path / "a.h5ad", "-o", out, "--domains", "2", "--overwrite", "--no-image"]
    command(*run, "--labels-only")
    before = contents(out)
    # Files may have 2,000 blocks, which the larger ones exceed.
    capped = [
        "sh",
        "-c",
        'ulimit -f 2000 && exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "tissuedomains",
    ]
    failure = subprocess.run([*capped, *run], capture_output=True, text=True)
    assert failure.returncode == 1
    assert "...\nError: [Errno 27]" in failure.stderr
    assert contents(out) == before
