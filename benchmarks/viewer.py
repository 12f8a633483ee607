"""How quickly `tissuedomains view` answers, in headless Chromium without a GPU.

    python benchmarks/viewer.py DATA [FOLDER]

The Visium section is real, and the cells are simulated. The million are copies of the 140,000, side
by side. The browser is already running. FOLDER keeps the results for the next time.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import COMMAND
from playwright.sync_api import sync_playwright
from scipy import sparse

import tissuedomains as td

WINDOW = {"width": 1440, "height": 900}
REPEATS = 5
# Resolves to the seconds from the next such event to the frame that shows its outcome.
STOPWATCH = """(type) => {
  window.elapsed = new Promise((resolve) => addEventListener(type, () => {
    const start = performance.now();
    const stop = () => resolve((performance.now() - start) / 1000);
    new MutationObserver((_, observer) => {
      if (document.body.ariaBusy === "true") return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(stop));
    }).observe(document.body, { attributeFilter: ["aria-busy"] });
  }, { once: true, capture: true }));
}"""
PAN = """async () => {
  const start = performance.now();
  for (let frame = 0; frame < 120; frame++) {
    const key = frame % 40 < 20 ? "ArrowLeft" : "ArrowRight";
    const event = new KeyboardEvent("keydown", { key, shiftKey: true });
    document.querySelector("canvas").dispatchEvent(event);
    await new Promise(requestAnimationFrame);
  }
  return 120000 / (performance.now() - start);
}"""


def cells(count=140_000, n_genes=377, n_domains=8):
    """Wavy bands of cells with about 30 counts each, as in a Xenium section."""
    rng = np.random.default_rng(0)
    places = rng.random((count, 2))
    bands = (places[:, 0] + 0.1 * np.sin(9 * places[:, 1])) * n_domains // 1 % n_domains
    rows = np.repeat(np.arange(count), rng.poisson(30, count) + 1)
    genes, shared = np.zeros(len(rows), int), rng.lognormal(0, 1, n_genes)
    for band in range(n_domains):
        profile, own = shared * rng.lognormal(0, 0.7, n_genes), bands[rows] == band
        genes[own] = rng.choice(n_genes, own.sum(), p=profile / profile.sum())
    counts = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, genes)), (count, n_genes))
    adata = anndata.AnnData(counts, obsm={"spatial": places * [5000, 3600]})
    adata.var_names = [f"gene{number}" for number in range(n_genes)]
    adata.uns.update(simulated=True, spatial_in_microns=True)
    td.find_domains(adata, n_domains)
    return adata


def prepare(data, folder):
    if (folder / "million.h5ad").exists():
        return
    visium = td.read(data / "dlpfc/151673")
    td.find_domains(visium, 7)
    visium.write_h5ad(folder / "visium.h5ad")
    (some := cells()).write_h5ad(folder / "cells.h5ad")
    million = anndata.concat([some] * 8, index_unique="-", uns_merge="first")
    shifts = np.mgrid[:2, :4].reshape(2, -1).T[:, ::-1] * [5000, 3600]
    million.obsm["spatial"] += np.repeat(shifts, some.n_obs, axis=0)
    million.write_h5ad(folder / "million.h5ad")


@contextmanager
def viewing(browser, path):
    """Yield the page once it has been described, and the seconds until it was drawn."""
    shutil.rmtree(path.parent / "edits", ignore_errors=True)
    page, start = browser.new_page(viewport=WINDOW), time.perf_counter()
    page.set_default_timeout(300_000)
    command = [COMMAND, "view", path, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[-1])
            page.wait_for_selector("body[data-drawn]")
            seconds = time.perf_counter() - start
            page.wait_for_selector("#domains:not(.stale)")
            yield page, seconds
        finally:
            page.close()
            server.terminate()


def stroke(page, number):
    """Across a border, after a pause for the tables of the last one."""
    page.wait_for_selector("#domains:not(.stale)")
    page.mouse.move(380 + 70 * number, 250 + 70 * number)
    page.mouse.down()
    page.mouse.move(460 + 70 * number, 260 + 70 * number, steps=5)
    page.evaluate(STOPWATCH, "pointerup")
    page.mouse.up()
    return page.evaluate("elapsed")


def strokes(page):
    page.click("#brush")
    return np.median([stroke(page, number) for number in range(REPEATS)])


def gene(page, number):
    page.fill("#search", f"gene{number}")
    page.evaluate(STOPWATCH, "keydown")
    page.keyboard.press("Enter")
    return page.evaluate("elapsed")


def main(data, folder):
    prepare(data, folder)
    rows = []
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        with viewing(browser, folder / "visium.h5ad") as (page, seconds):
            rows.append(("From the command to a drawn Visium section, s", seconds, 3))
            rows.append(("A stroke on 3,639 spots, s", strokes(page), 0.3))
        with viewing(browser, folder / "cells.h5ad") as (page, _):
            rows.append(("A stroke on 140,000 cells, s", strokes(page), 1.5))
            page.wait_for_selector("#domains:not(.stale)")
            seconds = np.median([gene(page, number) for number in range(REPEATS)])
            rows.append(("A gene on 140,000 cells, s", seconds, 0.3))
        with viewing(browser, folder / "million.h5ad") as (page, _):
            page.click("#zoom-in", click_count=2)
            page.wait_for_selector("body[data-moving=false]")
            rows.append(("Panning 1,120,000 cells, frames a second", page.evaluate(PAN), 30))
        browser.close()
    print(pd.DataFrame(rows, columns=["", "measured", "target"]).round(2).to_string(index=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        kept = Path(sys.argv[2] if len(sys.argv) > 2 else temporary)
        kept.mkdir(exist_ok=True)
        main(Path(sys.argv[1]), kept)
