"""Sampling, threads, memory and devices. All data is simulated."""

import subprocess
import sys
import threading

import h5py
import numpy as np
import pytest
import torch
from builders import ari, counted, labels, write_space_ranger
from hypothesis import given
from hypothesis import strategies as st

import tissuedomains as td
from tissuedomains.clustering import partition
from tissuedomains.cohort import survey
from tissuedomains.core import cgroups, memory, parallel
from tissuedomains.embedding.training import choose_device
from tissuedomains.methods import strands
from tissuedomains.spatial.sampling import curve_order, window_rows

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_a_fit_on_samples_labels_sparse_cells_and_keeps_a_rare_domain(monkeypatch):
    rng = np.random.default_rng(0)
    places = rng.random((40_000, 2))
    is_rare = np.hypot(*(places - [0.3, 0.4]).T) < 0.04
    truth = np.where(is_rare, 4, (places[:, 1] * 4).astype(int))
    adata = counted(places, truth, 120, 31)
    adata.X = adata.X.multiply(rng.random((40_000, 1)) > 0.004).tocsr()
    monkeypatch.setattr(survey, "EXCERPT_SPOTS", 20_000)
    monkeypatch.setattr(strands, "WINDOW_SPOTS", 5000)
    monkeypatch.setattr(partition, "FIT_SAMPLE", 10_000)
    found = labels(adata, 5)
    assert (found.isna() == (adata.X.sum(axis=1).A1 == 0)).all()
    assert ari(found, truth) > 0.93
    has_its_label = found == found[is_rare].mode()[0]
    assert (has_its_label & is_rare).sum() / (has_its_label | is_rare).sum() > 0.6


@given(st.integers(0, 999))
def test_the_working_order_ignores_the_rows_and_keeps_neighbours_close(seed):
    rng = np.random.default_rng(seed)
    places = rng.normal(0, 10.0 ** rng.integers(-3, 6), (500, 2))
    shuffled = rng.permutation(places)
    ordered = places[curve_order(places)]
    assert (ordered == shuffled[curve_order(shuffled)]).all()
    assert np.abs(np.diff(ordered, axis=0)).mean() < np.abs(np.diff(places, axis=0)).mean() / 3


@given(st.integers(0, 99_000))
def test_windows_reach_tissue_that_is_unlike_the_rest(start):
    values = np.random.default_rng(0).normal(size=(100_000, 2))
    values[start : start + 500] += 3
    rows = window_rows(values, 5000)
    assert len(rows) <= 5000
    assert ((rows >= start) & (rows < start + 500)).sum() > 200


def test_threads_change_no_label_and_one_thread_starts_none(section, monkeypatch):
    many = td.find_domains(section, 6, threads=4, copy=True)
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread started"))
    td.find_domains(section, 6, threads=1)
    assert section.obs.equals(many.obs)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "250000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": "999",
            },
        ),
        (
            "3:cpu,cpuacct:/job\n2:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "999",
            },
        ),
    ],
)
def test_a_containers_and_a_schedulers_limits(tmp_path, monkeypatch, membership, files):
    for name, text in {"self": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(parallel, "_cpu_quotas", parallel._cpu_quotas.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.environ", {})
    assert (parallel.n_cores(), memory.memory_limit()) == (3, 999)
    monkeypatch.setattr("os.environ", {"SLURM_CPUS_PER_TASK": "2"})
    assert parallel.n_threads() == 2


def test_a_job_too_large_is_refused_with_its_remedy(section, monkeypatch):
    monkeypatch.setattr(memory, "SURE_TO_FIT", 0)
    monkeypatch.setattr(memory, "memory_limit", lambda: 3_000_000)
    with pytest.raises(td.InputError, match="tissuedomains predict"):
        td.find_domains([section] * 9)
    monkeypatch.setattr(memory, "memory_limit", lambda: 500_000)
    with pytest.raises(td.InputError, match="--bin-size"):
        td.find_domains(section)


def declare_values(section, folder, count):
    with h5py.File(
        write_space_ranger(section, folder) / "filtered_feature_bc_matrix.h5", "r+"
    ) as file:
        del file["matrix/data"]
        file.create_dataset("matrix/data", (count,), "i4", chunks=True)
    return folder


def declare_a_layer(section, folder, count):
    section.write_h5ad(path := folder / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file.create_dataset("layers/big", (count // 200, 200), "f8", chunks=True)
    return path


def declare_market_spots(section, folder, count):
    (folder / "matrix.mtx").write_text(
        f"%%MatrixMarket matrix coordinate integer general\n5 {count} 1\n1 1 1\n"
    )
    (folder / "tissue_positions.csv").write_text("a,1,0,0,0,0\nb,1,0,0,1,1\n")
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v is Linux's")
@pytest.mark.parametrize(
    ("declare", "count", "message"),
    [
        (declare_values, 10**11, "the limit is"),
        (declare_values, 10**9, "may use 3.0 GiB"),
        (declare_a_layer, 10**9, "may use 3.0 GiB"),
        (declare_market_spots, 10**10, "the limit is"),
    ],
)
def test_declared_sizes_are_refused_under_a_memory_cap(section, tmp_path, declare, count, message):
    capped = ["sh", "-c", f'ulimit -v {3 * 2**20} && exec "$@"', "sh", sys.executable]
    run = ["-m", "tissuedomains", "run", declare(section, tmp_path, count), "-o", tmp_path / "out"]
    environment = {"OPENBLAS_NUM_THREADS": "1"}
    failure = subprocess.run([*capped, *run], capture_output=True, text=True, env=environment)
    assert (failure.returncode, message in failure.stderr) == (1, True), failure.stderr


def test_auto_takes_a_gpu_only_for_a_long_job(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [choose_device("auto", size).type for size in (1e8, 1e12)] == ["cpu", "cuda"]
    assert choose_device("cuda", 1).type == "cuda"


@needs_cuda
def test_the_autoencoders_agree_on_a_gpu(section):
    options = {"preset": "paper", "graph_steps": 100, "patch_steps": 30}
    assert ari(*(labels(section, 6, device=name, **options) for name in ("cpu", "cuda"))) > 0.9


@needs_cuda
def test_a_network_agrees_on_a_gpu(section, tmp_path):
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "w.safetensors")
    options = {"model": f"resnet18={tmp_path / 'w.safetensors'}", "copy": True, "cache": False}
    first, second = (
        td.find_regions(section, 4, device=name, **options).obsm["region_features"]
        for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(first, second, atol=0.02 * np.abs(first).max())
