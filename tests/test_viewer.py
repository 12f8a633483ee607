"""`tissuedomains view`: a server that each test starts on loopback, and its page in Chromium."""

import io
import shutil
from contextlib import contextmanager

import httpx2
import numpy as np
import pandas as pd
import pytest
from browsing import MARKUP, chromium, opened, unpacked
from builders import cohort, layered
from PIL import Image
from playwright.sync_api import expect

import tissuedomains as td
from tissuedomains.viewer.serving import serving

ZOOM = 4


@pytest.fixture(scope="module")
def stored(simulated, tmp_path_factory):
    """A result whose scan is sharper than the copy that it keeps."""
    root, adata = tmp_path_factory.mktemp("viewer"), simulated.copy()
    small = Image.fromarray(adata.uns["spatial"]["simulated"]["images"]["hires"])
    small.resize((ZOOM * small.width, ZOOM * small.height)).save(root / "scan.jpg")
    td.find_domains(adata, 6, image=root / "scan.jpg", image_scale=ZOOM, orientation="as-is")
    adata.uns["domain"].pop("model")
    adata.write_h5ad(root / "result.h5ad")
    return root


@pytest.fixture
def folder(stored, tmp_path):
    (tmp_path / "found").mkdir()
    shutil.copy(stored / "result.h5ad", tmp_path / "found")
    return tmp_path / "found"


@contextmanager
def client_of(folder):
    with serving(folder) as (address, *_), httpx2.Client(base_url=address, trust_env=False) as own:
        yield own


def labels_of(answer):
    labelling = answer.raise_for_status().json()
    return np.array([one["name"] for one in labelling["domains"]])[unpacked(labelling["labels"])]


def mark(client, name, spots, section=0):
    step = {"kind": "mark", "domain": name, "spots": list(map(int, spots))}
    return client.post(f"sections/{section}/edits", json=step)


def test_correcting_naming_and_saving_in_the_browser(folder, tmp_path):
    original = (folder / "result.h5ad").read_bytes()
    with serving(folder) as (address, *_), chromium() as browser, opened(browser, address) as tab:
        tab("#new-name").fill(MARKUP)
        tab.page.keyboard.press("Enter")
        tab.drag((0.45, 0.8), (0.55, 0.8))
        tab("#move").click()
        assert tab.hover(0.65, 0.78)[0] == MARKUP
        assert "Marked" not in tab("#tip").inner_text()
        tab("#undo").click()
        assert MARKUP not in tab.settled().names()
        tab("#redo").click()
        assert MARKUP in tab.settled().names()

        tab.choose("2")
        tab("#brush").click()
        tab(".name input").fill("=1+1")
        tab.drag((0.45, 0.3), (0.5, 0.3))
        assert tab.names()[1] == "=1+1"
        assert "2" not in tab.names()
        tab("text=Split in two").click()
        expect(tab(".row")).to_have_count(7)
        tab.choose("3")
        tab(".changes select").select_option("1")
        expect(tab(".row")).to_have_count(6)
        tab("#suggest").click()
        expect(tab("#hint")).to_contain_text("in the ring")
        tab("#move").click()

        tab.search("gene7")
        with tab.page.expect_response("**/tiles/0/**") as tile:
            tab.page.mouse.move(*tab.point(0.5, 0.5))
            for _ in range(4):
                tab.page.mouse.wheel(0, -200)
        assert tile.value.ok
        tab("#open-export").click()
        tab("[name=format]").select_option("svg")
        figure = tab.download("text=Export figure", tmp_path / "view.svg")
        assert "gene7 (counts per 10,000)" in figure.read_text()

        tab.page.reload()
        colours, (domain, *_, barcode) = tab.settled().colours(), tab.hover(0.5, 0.3)
        tab("#open-saving").click()
        tab("text=Save results").click()
        expect(tab("#save-form output")).to_contain_text("Saved in", timeout=120_000)
        tab("text=Save results").click()
        expect(tab("#replace")).to_be_visible()

    saved = td.read_results(tmp_path / "found-edited")[0].adata
    names = saved.obs["domain"].cat.categories
    assert dict(zip(names, saved.uns["domain_colors"], strict=True)) == colours
    assert saved.obs["domain"][barcode] == domain
    marks = saved.obs["domain_marks"].dropna()
    assert MARKUP in set(marks)
    assert (marks.astype(str) == saved.obs["domain"][marks.index].astype(str)).all()
    assert "guided by" in (tmp_path / "found-edited/report.html").read_text()
    assert (folder / "result.h5ad").read_bytes() == original


def test_edits_outlive_a_crash_and_belong_to_one_result(folder):
    adata = td.read_results(folder)[0].adata
    spots = np.flatnonzero(adata.obs["true_domain"] == "layer 5")[40:46]
    with client_of(folder) as client, client_of(folder) as second:
        assert not (folder / "edits").exists()
        mark(client, "deep", spots)
        client.post("sections/0/edits", json={"kind": "count", "count": 4})
        mark(client, "wrong", [0, 1, 2])
        shown = labels_of(client.post("sections/0/edits", json={"kind": "undo"}))
        assert "Another viewer" in mark(second, "other", [5]).text
    (journal,) = folder.glob("edits/*/steps.jsonl")
    assert pd.read_csv(journal.with_name("marks.csv"))["barcode"].tolist() == [
        *adata.obs_names[spots]
    ]
    with journal.open("a") as file:
        file.write('{"kind":"ma')
    with client_of(folder) as client:
        assert (labels_of(client.get("sections/0/labelling")) == shown).all()
        assert "wrong" in labels_of(client.post("sections/0/edits", json={"kind": "redo"}))
    with client_of(folder) as client:
        assert "wrong" in labels_of(client.get("sections/0/labelling"))
    td.recut(adata, 5)
    adata.uns["domain"].pop("model", None)
    adata.write_h5ad(folder / "result.h5ad")
    with client_of(folder) as client:
        assert (labels_of(client.get("sections/0/labelling")) == adata.obs["domain"]).all()


def test_marks_in_one_section_reach_the_cohort(tmp_path):
    sections = cohort([layered(), layered(1.5)], side=14, n_genes=120)
    td.find_domains(sections, 4)
    for name, section in zip("ab", sections, strict=True):
        section.uns["domain"] |= {"sample": name}
        section.uns["domain"].pop("model")
    for number, section in enumerate(sections, start=1):
        section.write_h5ad(tmp_path / f"result-{number}-section.h5ad")
    spots = np.flatnonzero(sections[1].obs["truth"] == 0)[:8]
    with client_of(tmp_path) as client:
        assert (labels_of(mark(client, "top", spots, section=1))[spots] == "top").all()
        is_top = labels_of(client.get("sections/0/labelling")) == "top"
        assert (is_top == (sections[0].obs["truth"] == 0)).mean() > 0.95
        table = pd.read_csv(io.StringIO(client.get("sections/0/marks.csv").text))
        assert table.to_numpy().tolist() == [[f"spot{spot}", "top", "b"] for spot in spots]
        counts = sections[1].X.toarray()
        values = np.frombuffer(client.get("sections/1/features/0/7").content, "<f4")
        assert values == pytest.approx(1e4 * counts[:, 7] / counts.sum(axis=1))


def test_a_tile_is_the_scan_at_full_resolution(folder, stored):
    with client_of(folder) as client, Image.open(stored / "scan.jpg") as scan:
        tile = Image.open(io.BytesIO(client.get("sections/0/tiles/0/2/1").content))
        wanted = np.asarray(scan.crop((1024, 512, 1536, 1024)), float)
        assert np.abs(np.asarray(tile) - wanted).mean() < 2


def test_only_the_page_that_was_opened_is_answered(folder):
    with serving(folder) as (address, once, _), httpx2.Client(trust_env=False) as client:
        root, token, _ = address.rsplit("/", 2)
        assert root.startswith("http://127.0.0.1:")

        def status(path="", **headers):
            return client.get(f"{address}{path}", headers=headers).status_code

        assert status() == status(Origin=root) == 200
        assert status(Host="localhost:9000", Origin="http://localhost:9000") == 200
        for host in ("example.com", "localhost.example.com", "127.0.0.1:80@example.com"):
            assert status(Host=host) == 403
        for origin in ("http://example.com", "null", "http://127.0.0.1:1"):
            assert status(Origin=origin) == 403
        for path in ("", "sections/0", f"{token[:-1]}/", f"{token}x/", "é/"):
            assert client.get(f"{root}/{path}").status_code == 403
        for path in ("result.h5ad", "..%2F..%2Fscan.jpg", "sections/0/tiles/..%2F/0/0"):
            assert status(path) == 404
        assert client.get(once).headers["location"] == f"/{token}/"
        assert client.get(once).status_code == 403


def test_bad_requests_change_nothing(folder, tmp_path):
    steps = [
        [],
        {"kind": "drop"},
        {"kind": "mark", "domain": "a", "spots": [-1]},
        {"kind": "mark", "domain": "a", "spots": [10**7]},
        {"kind": "mark", "domain": " ", "spots": [1]},
        {"kind": "rename", "domain": "absent", "name": "a"},
        {"kind": "rename", "domain": "1", "name": "a\0"},
        {"kind": "count", "count": 99},
    ]
    with client_of(folder) as client:
        answers = [client.post("sections/0/edits", json=step) for step in steps]
        answers += [
            client.post("save", json={"name": name, "replace": True})
            for name in ("../out", "/tmp/out", "..", "", "found")
        ]
        paths = ("1", "0/features/0/999", "0/barcodes/99999", "0/tiles/0/99/0", "0/tiles/99/0/0")
        answers += [client.get(f"sections/{path}") for path in paths]
        assert {answer.status_code for answer in answers} == {400}
    assert [path.name for path in tmp_path.rglob("*")] == ["found", "result.h5ad"]


def test_a_busy_port_and_a_folder_without_results_are_explained(folder, tmp_path):
    with serving(folder) as (address, *_), pytest.raises(td.InputError, match="Choose another"):
        td.view(folder, port=httpx2.URL(address).port)
    with pytest.raises(td.InputError, match="result"):
        td.view(tmp_path)


def test_what_is_saved_is_what_the_slider_showed_of_a_guided_result(folder, monkeypatch):
    saved = []
    monkeypatch.setattr(
        "tissuedomains.viewer.workspace.write_results", lambda given, *_, **__: saved.extend(given)
    )
    truth = td.read_results(folder)[0].adata.obs["true_domain"]
    with client_of(folder) as client:
        for name in ("layer 4", "layer 5"):
            mark(client, name, np.flatnonzero(truth == name)[40:46])
        for count in (8, 2):
            step = {"kind": "count", "count": count}
            shown = labels_of(client.post("sections/0/edits", json=step))
            client.post("save", json={"name": "new", "replace": False}).raise_for_status()
            obs = saved.pop().adata.obs
            assert (obs["domain"] == shown).all()
            assert (obs["domain_marks"] == shown).sum() == 12
    assert "layer 4 + layer 5" in shown
