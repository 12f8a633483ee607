"""Markers beside scanpy, a run with every output, and the report's size and start-up."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import scanpy as sc
from common import COMMAND, measure
from playwright.sync_api import sync_playwright
from scaling import N_DOMAINS, elsewhere, write_cells

import tissuedomains as td


def markers(path: Path) -> None:
    adata = td.read(path)
    td.find_domains(adata, 7)
    for _ in range(2):  # The first call imports.
        start = time.perf_counter()
        td.find_markers(adata)
    ours = time.perf_counter() - start
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    for _ in range(2):  # The first call compiles.
        start = time.perf_counter()
        sc.tl.rank_genes_groups(adata, "domain", method="wilcoxon")
    print(f"Markers: {ours:.2f} s, and scanpy {time.perf_counter() - start:.2f} s")


def full_run(path: Path, count: int, folder: Path) -> None:
    seconds, gib = measure([COMMAND, "run", path, "--domains", count, "-o", folder])
    report = folder / "report.html"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(report.as_uri())
        ready = float(page.wait_for_selector("body[data-drawn]").get_attribute("data-drawn"))
        frame = page.evaluate("() => { const t = Date.now(); draw(); return Date.now() - t }")
    print(
        f"{path.name}: {seconds:.1f} s, {gib:.2f} GiB; page {report.stat().st_size / 1e6:.1f} MB,",
        end=" ",
    )
    print(f"drawn after {ready:.0f} ms, {frame:.0f} ms a frame")


if __name__ == "__main__":
    cortex = Path(sys.argv[1]) / "dlpfc/151673"
    with tempfile.TemporaryDirectory() as name:
        full_run(cortex, 7, Path(name) / "cortex")
        markers(cortex)
        for n_cells in map(int, sys.argv[2:]):
            elsewhere(write_cells, Path(sys.argv[1]), n_cells, Path(name) / "cells.h5ad")
            full_run(Path(name) / "cells.h5ad", N_DOMAINS, Path(name) / str(n_cells))
