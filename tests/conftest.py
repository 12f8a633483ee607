import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import tissuedomains as td

# UMAP and scanpy compile on first use, and optimising that code takes longer than running it.
os.environ.setdefault("NUMBA_OPT", "0")
matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")


@pytest.fixture
def data():
    if not DATA.is_dir():
        pytest.skip("the real data is not here")
    return DATA


@pytest.fixture(scope="session")
def simulated():
    return td.simulate(side=30, n_genes=200)


@pytest.fixture
def section(simulated):
    """About 850 simulated spots: five layers, and a deposit that only the image shows."""
    return simulated.copy()
