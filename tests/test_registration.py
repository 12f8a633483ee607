import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from builders import ari, labels
from PIL import Image
from scipy import ndimage
from sightings import sighted

import tissuedomains as td
from tissuedomains.analysis.geometry import territory
from tissuedomains.core.settings import Settings
from tissuedomains.modalities.scales import expected_matrix
from tissuedomains.outputs.geojson import annotations
from tissuedomains.readers.outlines import labels_from_outlines
from tissuedomains.spatial.transforms import apply

CORNERS = np.array([[90.0, 100], [620, 80], [600, 640], [70, 610]])


def known(mirrored=False):
    turn = 1.3 * np.array([[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]])
    turn = turn * [-1 if mirrored else 1, 1]
    return np.vstack([np.column_stack([turn, 600 - turn @ [355, 355]]), [0, 0, 1]])


def picture(section):
    return section.uns["spatial"]["simulated"]["images"]["hires"]


def rescanned(section, matrix):
    # Pillow puts a pixel's centre at a half.
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    back = (half @ np.linalg.inv(matrix) @ np.linalg.inv(half))[:2].ravel().tolist()
    options = {"resample": Image.Resampling.BILINEAR, "fillcolor": tuple(picture(section)[0, 0])}
    source = Image.fromarray(picture(section))
    return np.asarray(source.transform((1200, 1200), Image.Transform.AFFINE, back, **options))


def worst_miss(section, matrix, **settings):
    record, _ = sighted(section, rescanned(section, matrix), **settings)
    places = section.obsm["spatial"]
    fitted = apply(record["matrix"], places)
    return np.linalg.norm(fitted - apply(matrix, places), axis=1).max()


def write_pairs(path, sources, targets):
    table = pd.DataFrame(np.hstack([sources, targets]), columns=["X", "Y", "Image X", "Image Y"])
    table.to_csv(path, sep=";", decimal=",", index=False)
    return path


@pytest.mark.parametrize("mirrored", [False, True])
def test_fiducials_and_landmarks_recover_a_known_transform(section, mirrored, tmp_path):
    matrix = known(mirrored)
    pairs = write_pairs(tmp_path / "f.csv", CORNERS, apply(matrix, CORNERS).round())
    assert worst_miss(section, matrix, fiducials=pairs) < 1
    assert worst_miss(section, matrix, reference_image="bundled") < 0.3


def test_an_affine_matrix_in_either_direction(section, tmp_path):
    matrix = known()
    np.savetxt(tmp_path / "m.txt", matrix[:2])
    image = rescanned(section, matrix)
    found = labels(section, 6, image=image, affine=tmp_path / "m.txt")
    assert ari(found, section.obs["true_domain"]) > 0.85
    assert worst_miss(section, matrix, affine=tmp_path / "m.txt") < 1e-6
    np.savetxt(tmp_path / "back.csv", np.linalg.inv(matrix), delimiter=",")
    assert worst_miss(section, matrix, affine=tmp_path / "back.csv", affine_from="image") < 1e-6
    with pytest.raises(td.InputError, match="does not fit"):
        worst_miss(section, matrix, affine=tmp_path / "back.csv")


@pytest.mark.parametrize(
    "name", ["he_imagealignment.csv", "he_alignment_files/matrix.csv", "m.csv"]
)
def test_xenium_explorers_files_are_in_xeniums_pixels(section, tmp_path, name):
    section.uns.update(spatial_in_microns=True, xenium_pixel_size=0.25)
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    np.savetxt(path, np.diag([4, 4, 1]) @ np.linalg.inv(known()), delimiter=",")
    assert worst_miss(section, known(), affine=path) < 1e-6
    pairs, header = np.hstack([4 * CORNERS, apply(known(), CORNERS)]), "x,y,image_x,image_y"
    header = header if name == "m.csv" else "fixedX,fixedY,alignmentX,alignmentY"
    np.savetxt(path := tmp_path / "points.csv", pairs, delimiter=",", header=header, comments="")
    assert worst_miss(section, known(), fiducials=path) < 1e-6


def test_a_merscope_mosaic_is_placed_by_the_matrix_beside_it(section, tmp_path):
    matrix = np.array([[1.5, 0, 90], [0, 1.5, -20], [0, 0, 1]])
    tifffile.imwrite(path := tmp_path / "mosaic_DAPI_z3.tif", rescanned(section, matrix))
    np.savetxt(tmp_path / "micron_to_mosaic_pixel_transform.csv", matrix)
    section.uns["spatial_in_microns"] = True
    np.testing.assert_allclose(sighted(section, path)[0]["matrix"], matrix)
    places = section.obsm["spatial"]
    np.testing.assert_allclose(expected_matrix(path, section, places, Settings()), matrix)


@pytest.mark.parametrize("start", [(0, 0), (150, 90)])
def test_a_slide_is_its_scanned_area_whichever_corner_the_spots_count_from(
    section, tmp_path, start
):
    pixels = picture(section)
    sides = f'sizeX="{len(pixels)}" sizeY="{len(pixels)}"'
    about = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="2000000" sizeY="1500000"><image><pixels {sides}>
    <dimension {sides} r="0" ifd="0"/></pixels>
    <view sizeX="{len(pixels)}000" sizeY="{len(pixels)}000" offsetX="150000" offsetY="90000"/>
    <scanSettings><objectiveSettings><objective>5</objective></objectiveSettings>
    <illuminationSettings><illuminationSource>brightfield</illuminationSource>
    </illuminationSettings></scanSettings></image></collection></scn>"""
    tifffile.imwrite(tmp_path / "a.scn", pixels, tile=(256, 256), description=about, metadata=None)
    del section.uns["spatial"]
    expected = section.obsm["spatial"].copy()
    section.obsm["spatial"] += start
    record, _ = sighted(section, tmp_path / "a.scn")
    np.testing.assert_allclose(apply(record["matrix"], section.obsm["spatial"]), expected)


@pytest.mark.parametrize("exported_with", [np.eye(3), known(True) @ np.diag([4, 4, 1])])
def test_exported_outlines_are_read_back_onto_the_same_spots(section, tmp_path, exported_with):
    places, truth = section.obsm["spatial"], section.obs["true_domain"]
    ground = territory(places, truth.cat.codes.to_numpy())
    text = annotations(ground, dict.fromkeys(truth.cat.categories, "#0a0b0c"), exported_with)
    assert json.loads(text)["features"][0]["properties"]["classification"]["color"] == [10, 11, 12]
    (tmp_path / "a.geojson").write_text(text)
    found = labels_from_outlines(tmp_path / "a.geojson", places, known(True) @ np.diag([4, 4, 1]))
    assert found.tolist() == truth.tolist()


@pytest.mark.parametrize(
    ("sources", "order", "message"),
    [
        (CORNERS[:2], [0, 1], "at least 3"),
        (CORNERS[[0, 0, 1, 1]], [0, 1, 2, 3], "2 distinct"),
        (np.array([[0.0, 0], [100, 101], [300, 300]]), [0, 1, 2], "one line"),
        (CORNERS, [1, 0, 2, 3], "miss by"),
    ],
)
def test_unusable_fiducials_are_refused(section, tmp_path, sources, order, message):
    pairs = write_pairs(tmp_path / "f.csv", sources, sources[order])
    with pytest.raises(td.InputError, match=message):
        sighted(section, picture(section), fiducials=pairs)


def test_an_unrelated_scan_is_not_registered(section):
    other = ndimage.gaussian_filter(np.random.default_rng(0).random((300, 300)), 2)
    with pytest.raises(td.InputError, match="too few landmarks"):
        sighted(section, other, reference_image="bundled")
