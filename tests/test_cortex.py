"""The cortex benchmark, against a local server of small simulated sections."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
from builders import command, counted, grid, painted, positions_table, write_h5
from PIL import Image

from tissuedomains.datasets.cortex import LAYERS
from tissuedomains.outputs.cortex import SETTINGS


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, target):
        self.server.requests.append(self.path)
        target.write(source.read()[: 100 if self.path == self.server.cut else None])

    def log_message(self, *given):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    site, (coordinates, places), layers = tmp_path / "site", grid(14), []
    for name, count in LAYERS.items():
        for folder in ("h5", "images", f"10X/{name}"):
            (site / folder).mkdir(parents=True, exist_ok=True)
        truth = (places[:, 1] * count).astype(int)
        adata = counted(coordinates, truth, 100, 3000)
        write_h5(adata, site / f"h5/{name}_filtered_feature_bc_matrix.h5")
        positions_table(adata).to_csv(
            site / f"10X/{name}/tissue_positions_list.txt", header=False, index=False
        )
        (site / f"10X/{name}/scalefactors_json.json").write_text('{"tissue_hires_scalef": 1}')
        picture = Image.fromarray(
            painted(coordinates, 60 + 20 * truth[:, None], 3)[..., 0].astype("u1")
        )
        for ending in ("full_image.tif", "tissue_hires_image.png"):
            picture.save(site / f"images/{name}_{ending}")
        layers.append(
            pd.DataFrame({"barcode": adata.obs_names, "section": name, "layer": truth})[3:]
        )
    pd.concat(layers).to_csv(
        site / "10X/barcode_level_layer_map.tsv", sep="\t", header=False, index=False
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as running:
        running.requests, running.cut = [], None
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def test_the_benchmark_resumes_a_cut_download_and_scores_all_twelve(server, tmp_path, monkeypatch):
    monkeypatch.setitem(SETTINGS, "paper", {"graph_steps": 5, "patch_steps": 2, "vote": 0})
    run = [
        "cortex",
        tmp_path / "data",
        "-o",
        tmp_path / "out",
        "--mirror",
        f"http://127.0.0.1:{server.server_port}",
    ]
    server.cut = "/images/151670_full_image.tif"
    assert "stopped early" in command(*run).stderr
    assert not (tmp_path / "data/151670/full_image.tif").exists()
    server.cut = None
    assert "median" in command(*run).stdout
    assert len(server.requests) == len(set(server.requests)) + 1 == 50
    scores = pd.read_csv(tmp_path / "out/scores.csv").set_index(["preset", "section"])
    assert len(scores) == 24
    assert scores["ari"]["default"].min() > 0.9
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["median_ari"]["paper"] == pytest.approx(scores["ari"]["paper"].median(), abs=1e-4)
