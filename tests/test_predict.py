"""Saved models, on simulated sections."""

import numpy as np
import pytest
from builders import ari, cohort, counted, grid, layered, pooled_ari, with_island
from safetensors.numpy import load_file, save_file

import tissuedomains as td


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A model of two sections, those sections, and two new ones."""
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    sections = cohort([layered(0.8), layered(1.2), layered(2), with_island], batch=0.3)
    td.find_domains(sections[:2], 4, save_model=path, cache=False)
    return path, sections[:2], *sections[2:]


def test_a_new_section_gets_the_same_domains(study):
    model, fitted, new, _ = study
    again, found = td.predict(model, [fitted[0], new], copy=True)
    assert (again.obs["domain"] == fitted[0].obs["domain"]).all()
    assert pooled_ari([*fitted, found]) > 0.97
    assert "domain" not in new.obs


def test_new_tissue_gets_no_domain(study):
    model, _, _, island = study
    spots = td.predict(model, island, copy=True).obs
    assert spots["domain"][spots["truth"] == 4].isna().mean() > 0.95
    is_beyond_the_rim = np.hypot(*(grid(22)[1] - 0.5).T) > 0.27
    assert spots["domain"][is_beyond_the_rim].notna().all()
    assert set(spots["domain_left_out"].dropna()) == {"unlike any tissue in the model"}


def test_a_smaller_panel_in_another_order(study):
    model, fitted, new, _ = study
    genes = np.random.default_rng(0).permutation(new.n_vars)[:300]
    assert pooled_ari([*fitted, td.predict(model, new[:, genes].copy(), copy=True)]) > 0.95


@pytest.mark.parametrize("preset", [{}, {"preset": "paper", "graph_steps": 20, "patch_steps": 5}])
def test_a_model_with_an_image_repeats_its_own_labels(section, tmp_path, preset):
    td.find_domains(section, 6, save_model=tmp_path / "m", **preset)
    td.predict(tmp_path / "m", section, key_added="again", batch="none")
    assert (section.obs["again"] == section.obs["domain"]).all()


def test_a_section_without_the_models_image_gets_its_layers(section, tmp_path):
    td.find_domains(section, 6, save_model=tmp_path / "m")
    td.predict(tmp_path / "m", section, key_added="blind", use_image=False)
    layers = section.obs[section.obs["true_domain"] != "deposit"]
    assert ari(layers["blind"], layers["true_domain"]) > 0.9


def other(adata, coordinates):
    made = counted(coordinates, np.zeros(len(coordinates), int), adata.n_vars, seed=5)
    made.var_names = adata.var_names
    return made


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda a: a[:, :60].copy(), {}, "lacks 340 of the model's 400"),
        (lambda a: other(a, np.random.default_rng(0).random((500, 2))), {}, "--bin-size"),
        (lambda a: other(a, a.obsm["spatial"]), {}, "unlike any tissue"),
        (lambda a: a, {"assay": "protein"}, "needs 'rna'"),
        (lambda a: a, {"n_genes": 5}, "no setting"),
    ],
)
def test_what_the_model_cannot_label_is_refused(study, change, settings, message):
    with pytest.raises(td.InputError, match=message):
        td.predict(study[0], change(study[2].copy()), **settings)


def test_scales_that_are_known_must_match(study, tmp_path):
    td.find_domains(study[2], 4, pitch=100, save_model=tmp_path / "m", copy=True)
    with pytest.raises(td.InputError, match=r"8 µm apart, and the model has .* 100 µm apart"):
        td.predict(tmp_path / "m", study[2], pitch=8)


def test_a_damaged_foreign_or_newer_model_is_refused(study, tmp_path):
    arrays, path = load_file(study[0]), tmp_path / "m"
    loadings = "strands/rna/reducer/projection/loadings"
    for write, message in [
        (lambda: path.write_bytes(study[0].read_bytes()[:-9]), "cannot be read"),
        (lambda: save_file({"weight": arrays[loadings]}, path), "not a tissuedomains model"),
        (lambda: save_file(arrays | {"format_version": np.array([3])}, path), "newer release"),
        (lambda: save_file(arrays | {loadings: arrays[loadings][::-1].copy()}, path), "damaged"),
    ]:
        write()
        with pytest.raises(td.InputError, match=message):
            td.predict(path, study[2])
