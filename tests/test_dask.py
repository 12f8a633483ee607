"""A real scheduler and two workers, started here on loopback."""

import json
import subprocess
import sys
import time

import pandas as pd
import pytest
from builders import cohort, command, layered
from distributed import Client, LocalCluster

import tissuedomains as td

# Dask leaves sockets for the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

# A worker with this preloaded says when it is given a section to reduce, and waits to be killed.
STALL = """
import pathlib, time
from tissuedomains.cohort import scoring
scoring._image = lambda *given: (pathlib.Path({flag!r}).touch(), time.sleep(300))
"""


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def sections():
    return cohort([layered(0.7), layered(), layered(1.3), layered(1.6)], side=18, n_genes=150)


def test_a_client_gives_the_labels_of_one_process(client, sections, tmp_path):
    options = {"copy": True, "cache": False}
    here = td.find_domains(sections, 4, save_model=tmp_path / "m", **options)
    there = td.find_domains(sections, 4, scheduler=client, **options)
    predicted = td.predict(tmp_path / "m", sections, scheduler=client, **options)
    for one, *others in zip(here, there, predicted, strict=True):
        assert all(one.obs["domain"].equals(other.obs["domain"]) for other in others)


def test_a_slide_collection(client, simulated):
    options = {"model": "colour", "copy": True, "cache": False}
    sections = [simulated, simulated[:500].copy()]
    here, there = (td.find_regions(sections, 4, scheduler=one, **options) for one in (None, client))
    assert all(a.obs["region"].equals(b.obs["region"]) for a, b in zip(here, there, strict=True))


def test_a_worker_that_is_killed_midway_changes_nothing(client, sections, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, one in enumerate(sections):
        one.write_h5ad(f"{number}.h5ad")
    run = ["run", *(f"{n}.h5ad" for n in range(4)), "--domains", "4", "--labels-only", "--no-cache"]
    command(*run, "-o", "here")
    flag, address = tmp_path / "working", client.scheduler.address
    (tmp_path / "stall.py").write_text(STALL.format(flag=str(flag)))
    options = ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads", "1"]
    worker = [sys.executable, "-m", "dask", "worker", address, "--preload", "stall.py", *options]
    with subprocess.Popen(worker, stderr=subprocess.DEVNULL) as doomed:
        try:
            client.wait_for_workers(2, timeout=60)
            remote = [sys.executable, "-m", "tissuedomains", *run, "-o", "there"]
            job = subprocess.Popen([*remote, "--scheduler", address])
            while not flag.exists() and job.poll() is None:
                time.sleep(0.05)
        finally:
            doomed.kill()
    assert job.wait(120) == 0
    assert flag.exists()
    pd.testing.assert_frame_equal(pd.read_csv("here/domains.csv"), pd.read_csv("there/domains.csv"))
    assert json.loads((tmp_path / "there/run.json").read_text())["inputs"][0]["input"] == "0.h5ad"


def test_a_bad_section_on_a_worker_is_named(client, sections):
    with pytest.warns(td.Note, match="small was set aside. Only 5 spots"):
        td.find_domains({"big": sections[0], "small": sections[1][:5].copy()}, scheduler=client)
