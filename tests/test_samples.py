"""Which spots are one section. The cells are simulated, and keep their distance as real ones do."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import tissuedomains as td
from tissuedomains.readers import layout, spots
from tissuedomains.readers.anndata_files import holds_samples
from tissuedomains.readers.samples import repeats_allowed, rows_by_sample, sample_column

SIDE = 24
GRID = np.indices((SIDE, SIDE)).reshape(2, -1).T.astype(float)
N = len(GRID)
RIGHT = np.array([1, 0])


def cells(seed):
    rng = np.random.default_rng(seed)
    return GRID + rng.uniform(-0.3, 0.3, GRID.shape) + rng.uniform(size=2)


def scattered(seed):
    return np.random.default_rng(seed).uniform(0, SIDE, GRID.shape)


def section(*parts, **columns):
    """A column with a value for each part is spread over its spots."""
    places = np.vstack(parts)
    obs = {
        name: np.repeat(values, N) if len(values) == len(parts) else values
        for name, values in columns.items()
    }
    names = [f"cell{number}" for number in range(len(places))]
    return AnnData(obs=pd.DataFrame(obs, names), obsm={"spatial": places})


def found(adata):
    column = sample_column(adata)
    return None if column is None else column.name


@pytest.mark.parametrize("name", ["batch", "Slide ID", "orig.ident", "mouse", "anything"])
@pytest.mark.parametrize("parts", [(GRID, GRID), (GRID, GRID + 0.2), (cells(0), cells(1))])
def test_stacked_sections_are_told_apart_by_any_column(name, parts):
    rng = np.random.default_rng(0)
    others = {"kind": rng.integers(0, 2, 2 * N), "n_genes": rng.poisson(50, 2 * N)}
    assert found(section(*parts, **others, **{name: [1, 2]})) == name


def test_a_tall_stack_and_a_partial_overlap():
    assert found(section(*[GRID] * 20, which=range(20))) == "which"
    assert found(section(cells(0), cells(1) + RIGHT * SIDE * 0.7, slide=["a", "b"])) == "slide"


@pytest.mark.parametrize("name", ["section", "slice", "batch", "fov", "region"])
@pytest.mark.parametrize("places", [GRID, cells(0), scattered(0)], ids=range(3))
def test_parts_that_adjoin_are_one_section(name, places):
    assert found(section(places, **{name: places // 8 @ [1, 4]})) is None


@pytest.mark.parametrize("name", ["section", "orig.ident", "batch", "kind"])
@pytest.mark.parametrize("places", [GRID, cells(0)], ids=range(2))
def test_kinds_of_cells_are_not_sections(name, places):
    kinds = np.random.default_rng(0).integers(0, 3, N)
    assert found(section(places, **{name: kinds}, line=GRID[:, 0])) is None


def test_pieces_that_lie_apart_are_sections_only_by_name():
    parts = cells(0), cells(1) + RIGHT * 2 * SIDE
    assert found(section(*parts, section=["a", "b"])) == "section"
    assert found(section(*parts, fov=[1, 2], core=[1, 2])) is None


def test_what_the_user_states_wins():
    halves = GRID[:, 0] < SIDE / 2
    assert found(section(GRID, sample=halves)) == "sample"
    assert len(rows_by_sample(section(GRID, side=halves), "side")) == 2
    assert rows_by_sample(section(GRID, GRID, sample=["a", "b"]), "none") == {}
    assert found(section(GRID, GRID, sample=["a", "b"], section=np.tile(halves, 2))) == "sample"


def test_sections_stacked_within_a_sample_are_not_fused():
    parts = [cells(seed) for seed in range(4)]
    assert found(section(*parts, sample=list("aabb"), slide=[1, 2, 3, 4])) == "slide"
    assert found(section(*parts, batch=list("aabb"), cut=[1, 2, 3, 4])) == "cut"
    assert found(section(*parts, sample=list("aabb"), section=[1, 2, 1, 2])) == "sample+section"


def test_without_distances_to_go_by_the_order_of_rows_decides():
    adata = section(scattered(0), scattered(1), batch=["a", "b"])
    assert found(adata) == "batch"
    with pytest.raises(td.InputError, match="--sample-key batch"):
        found(adata[np.random.default_rng(0).permutation(2 * N)])


@pytest.mark.parametrize("form", ["AAC{spot}-{part}", "{part}_AAC{spot}-1"])
def test_sections_that_only_their_barcodes_tell_apart(form):
    adata = section(GRID, GRID)
    adata.obs_names = [form.format(spot=spot, part=part) for part in "12" for spot in range(N)]
    rows = rows_by_sample(adata, found(adata))
    assert {name: own[0] for name, own in rows.items()} == {"1": 0, "2": N}


def test_optical_planes_are_one_section():
    adata = section(cells(0), cells(1), z=[2, 5])[np.arange(2 * N).reshape(2, N).T.ravel()].copy()
    adata.obs_names += "_z" + adata.obs["z"].astype(str)
    assert found(adata) is None


def test_a_stack_that_nothing_tells_apart_is_refused():
    with pytest.raises(td.InputError, match="lie exactly on another"):
        found(section(GRID, GRID))


def test_a_volume_is_not_divided_by_its_depth():
    planes = [np.column_stack([GRID, np.full(N, depth)]) for depth in (0, 1)]
    assert found(section(*planes, level=[0, 1])) is None


def test_large_sections_are_judged_from_a_few_windows(monkeypatch):
    monkeypatch.setattr(layout, "MOST_SPOTS", 1000)
    monkeypatch.setattr(layout, "WINDOWS", 6)
    tiles = [
        [cells(0) + RIGHT * SIDE * i for i in range(4)],
        [cells(1) + RIGHT * SIDE * i for i in range(4)],
    ]
    assert found(section(*tiles[0], *tiles[1], which=[0] * 4 + [1] * 4)) == "which"
    assert found(section(*tiles[0], section=range(4))) is None


def fields():
    """Four fields of view, each counted from its own corner, and their places on the slide."""
    corners = np.repeat([[0, 0], [SIDE, 0], [0, SIDE], [SIDE, SIDE]], N, axis=0)
    adata = section(*map(cells, range(4)), fov=list("1234"))
    return adata, adata.obsm["spatial"] * [1, -1] + corners + 5000


@pytest.mark.parametrize("where", ["spatial_fov", "global", "obs"])
def test_fields_are_placed_on_their_slide(where):
    adata, on_slide = fields()
    if where == "obs":
        adata.obs[["CenterX_global_px", "CenterY_global_px"]] = on_slide
    else:
        adata.obsm[where] = on_slide
    adata.uns["spatial"] = {name: {"images": {}} for name in "1234"}
    np.testing.assert_array_equal(spots.coordinates(adata), on_slide)
    assert (found(adata), spots.slide_record(adata)) == (None, {})
    np.testing.assert_array_equal(spots.coordinates(adata[:N]), cells(0))


def test_coordinates_that_the_user_moved_are_kept():
    adata, on_slide = fields()
    adata.obsm.update(spatial=on_slide * 0.12, spatial_fov=on_slide)
    np.testing.assert_array_equal(spots.coordinates(adata), on_slide * 0.12)


def test_fields_without_a_place_on_the_slide_are_refused():
    with pytest.raises(td.InputError, match=r"own corner.*--sample-key fov"):
        found(fields()[0])


def test_a_file_tells_whether_it_holds_samples(tmp_path):
    with repeats_allowed():
        section(GRID, GRID, cut=[1, 2]).write_h5ad(tmp_path / "two.h5ad")
        section(GRID, section=GRID[:, 0] // 8).write_h5ad(tmp_path / "one.h5ad")
    assert [holds_samples(tmp_path / f"{name}.h5ad") for name in ("one", "two")] == [False, True]


def test_fields_that_overlap_at_their_edges_are_one_section():
    parts = [cells(number) + RIGHT * (SIDE - 2) * number for number in range(4)]
    assert found(section(*parts, fov=range(4), pos=range(4))) is None


def test_regions_within_stacked_sections_are_not_samples():
    regions = np.concatenate([GRID[:, 0] < SIDE / 2, GRID[:, 1] < SIDE / 2])
    assert found(section(cells(0), cells(1), section=regions, mouse=[1, 2])) == "mouse"
