import re
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
from builders import ari, cohort, counted, grid, labels, layered
from safetensors.numpy import load_file

import tissuedomains as td
from tissuedomains.core.archive import to_arrays
from tissuedomains.methods.model_file import load_model
from tissuedomains.modalities import reduction

COORDINATES, PLACES = grid(24)
LAYERS = (PLACES[:, 1] * 6).astype(int)


def found(count, **options):
    adata = counted(COORDINATES, LAYERS, depth=150)
    td.find_domains(adata, count, n_starts=1, **options)
    return adata


@pytest.fixture(scope="module")
def six():
    return found(6)


@pytest.mark.parametrize("count", [3, 11])
def test_recutting_gives_what_asking_gives_and_so_does_its_model(six, count):
    asked, cut = found(count), td.rename(six, {1: "top"}, copy=True)
    td.recut(cut, count)
    predicted = td.Domains.load(cut).predict(counted(COORDINATES, LAYERS, depth=150), copy=True)
    for other in (cut, predicted):
        assert (other.obs["domain"] == asked.obs["domain"]).all()
        np.testing.assert_allclose(
            other.obs["domain_confidence"], asked.obs["domain_confidence"], atol=1e-3
        )


@pytest.mark.parametrize("count", [3, 8])
def test_a_recut_nests_with_domains_that_the_user_merged(six, count):
    merged = td.rename(six, {1: "ends", 6: "ends"}, copy=True)
    cut = td.recut(merged, count, copy=True)
    pairs = set(zip(merged.obs["domain"], cut.obs["domain"], strict=True))
    assert (cut.obs["domain"].nunique(), len(pairs)) == (count, max(count, 5))
    assert (td.Domains.load(cut).predict(cut, copy=True).obs["domain"] == cut.obs["domain"]).all()


def test_rename_keeps_each_domains_colour(six):
    adata = six.copy()
    adata.uns["domain_colors"] = [f"#00000{number}" for number in range(6)]
    td.rename(adata, {2: "a", 3: "a"})
    assert adata.uns["domain_colors"] == [f"#00000{number}" for number in (0, 1, 3, 4, 5)]


def test_votes_approximate_how_often_spots_are_put_together(six):
    votes = six.obsm["domain_votes"].astype(float)
    together, gaps = votes @ votes.T, np.abs(LAYERS[:, None] - LAYERS)
    assert -0.1 < together.min() < together.max() < 1.1
    assert together[gaps == 0].mean() > 0.6 > 0.3 > together[gaps > 1].mean()


def test_domain_size_goes_from_cell_types_to_regions():
    rng = np.random.default_rng(0)
    places = rng.random((1500, 2)) * 400
    sides = (places[:, 0] > 200).astype(int)
    types = (rng.random(1500) < 0.25 + 0.5 * sides).astype(int)
    adata = counted(places, types, 60, 400)
    assert ari(labels(adata, 2, domain_size=0, n_starts=1), types) > 0.95
    td.find_domains(adata, 2, domain_size=160, coordinate_unit="micron", n_starts=1)
    assert ari(adata.obs["domain"], sides) > 0.85
    record = adata.uns["domain"]["domain_size"]
    assert (record["size"], record["unit"]) == (pytest.approx(160, rel=0.05), "µm")
    with pytest.raises(td.InputError, match="can be up to"):
        td.find_domains(adata, 2, domain_size=1e5)


def test_confidence_is_low_without_spatial_structure(six):
    shuffled = counted(np.random.default_rng(0).permutation(COORDINATES), LAYERS)
    td.find_domains(shuffled, 6, n_starts=1)
    assert shuffled.obs["domain_confidence"].max() <= 0.21
    assert six.obs["domain_confidence"].median() > 0.6


def test_cores_of_one_tissue_each_keep_their_differences():
    kinds = [lambda places, kind=kind: 0 * layered()(places) + kind for kind in (0, 1, 2) * 2]
    cores = cohort(kinds, batch=0, side=12)
    td.find_domains(cores, 3, n_starts=1, cache=False)
    domains = np.concatenate([one.obs["domain"] for one in cores])
    assert ari(domains, np.concatenate([one.obs["truth"] for one in cores])) > 0.95
    assert any("--batch sample" in note for note in cores[0].uns["domain"]["notes"])


def test_half_precision_for_very_large_sections_keeps_the_domains(six, monkeypatch):
    monkeypatch.setattr(reduction, "HALF_PRECISION_SPOTS", 0)
    assert ari(found(6).obs["domain"], six.obs["domain"]) > 0.9


def test_every_array_of_a_model_is_documented(six, tmp_path):
    tests = Path(__file__).parent
    table = (tests.parent / "docs/model.md").read_text("utf-8")
    patterns = [re.sub(r"\bN(AME)?\b", "*", one) for one in re.findall(r"`([\w/*]+)`", table)]
    td.Domains.load(six).save(tmp_path / "model")
    names = [*load_file(tmp_path / "model")]
    names += to_arrays(load_model(tests / "stored/paper-1.safetensors"))
    patterns = [one for one in patterns if one != "*"]
    assert [name for name in names if not any(fnmatch(name, one) for one in patterns)] == []
