import numpy as np
import pytest
import tifffile
from anndata import AnnData, concat
from builders import ari, counted, grid, labels, painted
from PIL import Image
from sightings import sighted

import tissuedomains as td
from tissuedomains.images.orientation import ORIENTATIONS, Placement
from tissuedomains.images.patches import read_patches
from tissuedomains.images.slide import array_slide
from tissuedomains.readers.pictures import picture_of
from tissuedomains.spatial.transforms import apply


def scan(section):
    return section.uns["spatial"]["simulated"]["images"]["hires"]


def placement(adata, image, **settings):
    return sighted(adata, image, **settings)[0]["placement"]


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_spots_fall_where_the_turned_image_has_them(orientation):
    pixels = np.random.default_rng(0).random((40, 50))
    turn, spot = Placement(1, orientation), np.array([[11.0, 20.0]])
    slide = array_slide(pixels, "a")
    patch = turn.turn(read_patches(slide, turn.centres(spot, slide.size), 5, 5))[0, 0]
    np.testing.assert_allclose(patch, turn.turn(pixels)[18:23, 9:14], atol=1e-5)


@pytest.mark.parametrize(
    ("damage", "orientation"),
    [(np.fliplr, "mirror-x"), (np.rot90, "turn-right"), (lambda x: np.rot90(x, 2), "turn-180")],
)
def test_a_turned_scan_is_corrected_from_the_bundled_picture(section, damage, orientation):
    record, notes = sighted(section, damage(scan(section)))
    assert record["placement"]["orientation"] == orientation
    assert orientation in notes


@pytest.fixture(scope="module")
def textured():
    """A Visium section whose picture is darker where the counts are deeper, as real ones are."""
    places, rng = grid(40)[0], np.random.default_rng(0)
    adata = counted(places, np.zeros(len(places), int), 20)
    adata.X = adata.X.multiply(np.exp(places[:, :1] / 300)).rint().tocsr()
    depths = np.log(np.asarray(adata.X.sum(axis=1)))
    size = int(places.max()) + 160
    pixels, tissue = np.full((size, size, 3), 240.0), painted(places, 290 - 20 * depths, 0)
    pixels[: len(tissue), : tissue.shape[1]] = tissue + rng.normal(0, 6, tissue.shape)
    pixels[:25] = pixels[:, :25] = 240
    factors = {"tissue_hires_scalef": 1.0, "fiducial_diameter_fullres": 18.0}
    adata.uns["spatial"] = {"a": {"scalefactors": factors}}
    return adata, pixels.clip(0, 255).astype(np.uint8)


def bundling(adata, pixels):
    adata = adata.copy()
    adata.uns["spatial"]["a"]["images"] = {"hires": pixels}
    return adata


@pytest.mark.parametrize("orientation", ["as-is", "mirror-y", "transpose", "transverse"])
def test_a_turned_bundled_picture_is_turned_back_in_the_fit_and_the_figures(textured, orientation):
    adata, pixels = textured
    turned = Placement(1, orientation).turn(pixels.transpose(2, 0, 1)).transpose(1, 2, 0)
    record, notes = sighted(adata := bundling(adata, turned))
    assert record["placement"]["orientation"] == orientation
    assert bool(notes) == (orientation != "as-is")
    adata.uns["domain"] = {"image": record}
    shown, places = picture_of(adata, "domain"), adata.obsm["spatial"].round()
    x, y = apply(shown.matrix, places).round().astype(int).T
    np.testing.assert_array_equal(shown.rgb[y, x], pixels[*places.astype(int).T[::-1]])


def test_a_turned_bundled_picture_does_not_turn_the_scan(textured):
    adata, pixels = textured
    assert placement(bundling(adata, pixels[::-1]), pixels)["orientation"] == "as-is"


def test_counts_turned_against_the_image_are_never_fused_with_it(textured):
    adata, pixels = textured
    adata = AnnData(adata.X[::-1], obsm=dict(adata.obsm), uns=adata.uns)
    with pytest.raises(td.InputError, match=r"turn-180.*wrong way round"):
        placement(bundling(adata, pixels), pixels)
    record, notes = sighted(bundling(adata, pixels))
    assert record is None
    assert "left out" in notes
    assert sighted(bundling(adata, pixels), orientation="as-is")[0]


def test_a_picture_that_was_left_out_is_not_drawn(textured, tmp_path):
    adata, pixels = textured
    parts = {"a": adata, "b": AnnData(adata.X[::-1], var=adata.var, obsm=dict(adata.obsm))}
    both = concat(parts, label="library_id", index_unique="-")
    record = adata.uns["spatial"]["a"]
    both.uns["spatial"] = {
        "a": record | {"images": {"hires": pixels[::-1]}},
        "b": record | {"images": {"hires": pixels}},
    }
    td.find_domains(both, 2, cache=False)
    both.write_h5ad(tmp_path / "both.h5ad")
    both = td.read(tmp_path / "both.h5ad")
    turned, misfit = (picture_of(both[both.obs["library_id"] == name], "domain") for name in "ab")
    assert misfit is None
    assert turned.matrix[1, 1] < 0


def test_a_cropped_scan_is_refused_with_its_shift(textured):
    adata, pixels = textured
    with pytest.raises(td.InputError, match=r"shifted by [45]\d pixels"):
        placement(adata, pixels[:, 48:])


def test_real_bundled_pictures_fit_their_own_section_alone(data):
    own, other = (td.read(data / "dlpfc" / name) for name in ("151676", "151673"))
    assert sighted(own)[1] == ""
    own.uns["spatial"]["151676"]["images"] = other.uns["spatial"]["151673"]["images"]
    record, notes = sighted(own)
    assert record is None
    assert "another section's" in notes


def test_the_hires_picture_passed_as_the_scan_gets_its_scale_factor(section, tmp_path):
    section.obsm["spatial"] *= 8
    factors = section.uns["spatial"]["simulated"]["scalefactors"]
    factors.update(tissue_hires_scalef=1 / 8, spot_diameter_fullres=88)
    Image.fromarray(scan(section)).save(tmp_path / "picture.png")
    assert placement(section, tmp_path / "picture.png")["zoom"] == 1 / 8


def test_a_reduced_copy_of_unknown_scale_is_refused_until_its_scale_is_given(section):
    small = scan(section)[::3, ::3]
    del section.uns["spatial"]
    with pytest.raises(td.InputError, match=r"reduced or cropped.*--image-scale"):
        placement(section, small)
    assert placement(section, small, image_scale=1 / 3)["zoom"] == 1 / 3


def test_micron_coordinates_use_the_files_pixel_size(section, tmp_path):
    options = {"resolution": (5000, 5000), "resolutionunit": "centimeter"}
    tifffile.imwrite(tmp_path / "a.tif", scan(section), **options)
    del section.uns["spatial"]
    section.obsm["spatial"] *= 2
    assert placement(section, tmp_path / "a.tif", coordinate_unit="micron")["zoom"] == 0.5


def test_another_sections_scan_is_refused(section):
    other = scan(td.simulate(side=30, n_genes=8, seed=1))
    with pytest.raises(td.InputError, match="other detail"):
        placement(section, other)
    assert placement(section, other, orientation="as-is")["orientation"] == "as-is"


def test_a_shifted_scan_is_refused_without_any_bundled_picture(section):
    shifted = np.pad(scan(section), ((0, 0), (250, 0), (0, 0)), mode="edge")
    del section.uns["spatial"]
    with pytest.raises(td.InputError, match="does not fit the spots"):
        placement(section, shifted)


def test_a_mirrored_stain_that_fills_the_frame_is_refused():
    coordinates, (x, y) = grid()[0], grid()[1].T
    groups = (y > 0.2 + 0.5 * x**2).astype(int) + (np.hypot(x - 0.25, y - 0.6) < 0.2)
    adata, image = counted(coordinates, groups), painted(coordinates, np.eye(3)[groups], 1.0)
    assert placement(adata, image)["orientation"] == "as-is"
    try:
        assert placement(adata, image[::-1])["orientation"] == "mirror-y"
    except td.InputError as error:
        assert "--orientation mirror-y" in str(error)  # noqa: PT017  Either outcome is right.


def test_a_dark_band_across_a_pale_picture_is_a_region_and_not_a_misfit():
    coordinates, places = grid()
    band = np.abs(places[:, 1] - 0.3) < 0.12
    image = painted(coordinates, np.where(band[:, None], [120, 70, 140], [230, 190, 210]), 8)
    assert ari(labels(counted(coordinates, 0 * band), 2, image=image), band) > 0.9


def test_a_blank_image_and_a_constant_channel_are_left_out(section):
    blank = td.find_domains(section, 5, image=np.full_like(scan(section), 200), copy=True)
    assert "blank" in blank.uns["domain"]["notes"][0]
    assert (blank.obs["domain"] == labels(section, 5, use_image=False)).all()
    padded = np.dstack([scan(section), np.zeros_like(scan(section))[..., :2]])
    assert (labels(section, 6, image=padded) == labels(section, 6)).all()


def test_spots_beyond_the_edge_are_labelled_and_form_no_domain_of_their_own(section):
    found = td.find_domains(section, 6, image=scan(section)[:, :570], copy=True)
    assert "outside" in found.uns["domain"]["notes"][0]
    assert ari(found.obs["domain"], section.obs["true_domain"]) > 0.85


def test_real_scans_fit_their_own_section_alone(data):
    adata = td.read(data / "her2st_serial/C4/counts.h5ad")
    own = Image.fromarray(np.asarray(Image.open(data / "her2st/A1/image.png")))
    assert placement(adata, data / "her2st_serial/C4/image.jpg")["orientation"] == "as-is"
    with pytest.raises(td.InputError, match="does not fit"):
        placement(adata, data / "her2st_serial/C5/image.jpg")
    adata = td.read(data / "her2st/A1/counts.h5ad")
    assert placement(adata, np.flipud(np.asarray(own)))["orientation"] == "mirror-y"
    with pytest.raises(td.InputError, match="does not fit"):
        placement(
            td.read(data / "dlpfc/151676"), data / "dlpfc/151675/spatial/tissue_lowres_image.png"
        )
