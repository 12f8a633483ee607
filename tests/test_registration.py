import numpy as np
import pandas as pd
import pytest
from builders import ari, labels
from scipy import ndimage

import tissuedomains as td
from tissuedomains.spatial.transforms import apply

CORNERS = np.array([[90.0, 100], [620, 80], [600, 640], [70, 610]])


def known(mirrored=False):
    turn = 1.3 * np.array([[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]])
    turn = turn * [-1 if mirrored else 1, 1]
    return np.vstack([np.column_stack([turn, 600 - turn @ [355, 355]]), [0, 0, 1]])


def picture(section):
    return section.uns["spatial"]["simulated"]["images"]["hires"]


def rescanned(section, matrix):
    rows_first = np.linalg.inv(matrix)[[1, 0, 2]][:, [1, 0, 2]]
    planes = [
        ndimage.affine_transform(
            plane, rows_first, output_shape=(1200, 1200), mode="nearest", order=1
        )
        for plane in picture(section).transpose(2, 0, 1)
    ]
    return np.dstack(planes)


def worst_miss(section, matrix, **settings):
    found = td.find_domains(section, 6, image=rescanned(section, matrix), copy=True, **settings)
    assert ari(found.obs["domain"], section.obs["true_domain"]) > 0.85
    places = section.obsm["spatial"]
    fitted = apply(found.uns["domain"]["image"]["matrix"], places)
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
    assert worst_miss(section, matrix, affine=tmp_path / "m.txt") < 1e-6
    np.savetxt(tmp_path / "back.csv", np.linalg.inv(matrix), delimiter=",")
    assert worst_miss(section, matrix, affine=tmp_path / "back.csv", affine_from="image") < 1e-6
    with pytest.raises(td.InputError, match="does not fit"):
        worst_miss(section, matrix, affine=tmp_path / "back.csv")


def test_xenium_explorers_matrix_maps_the_image_to_xeniums_pixels(section, tmp_path):
    path = tmp_path / "sample_he_imagealignment.csv"
    np.savetxt(path, np.diag([1 / 0.2125, 1 / 0.2125, 1]) @ np.linalg.inv(known()), delimiter=",")
    assert worst_miss(section, known(), affine=path) < 1e-6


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
        labels(section, 3, image=picture(section), fiducials=pairs)


def test_an_unrelated_scan_is_not_registered(section):
    other = ndimage.gaussian_filter(np.random.default_rng(0).random((700, 700)), 2)
    with pytest.raises(td.InputError, match="too few landmarks"):
        labels(section, 3, image=other, reference_image="bundled")
