import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import tissuedomains as td
from tissuedomains.images.enhancement import enhance
from tissuedomains.images.opening import open_slide
from tissuedomains.images.patches import read_patches
from tissuedomains.images.slide import Level, array_level, array_slide, new_slide

NAMES = ["DAPI", "GFAP", "Abeta", "pTau", "NeuN"]
PLANES = np.random.default_rng(0).integers(0, 60000, (5, 600, 700)).astype(np.uint16)
LAST = np.moveaxis(PLANES, 0, -1)
COLOUR = (LAST[..., :3] >> 8).astype(np.uint8)
GREY = {"photometric": "minisblack"}
WRITTEN_AS = {
    "pages": (PLANES, GREY),
    "strips": (PLANES, GREY | {"compression": "lzw", "rowsperstrip": 37}),
    "tiles": (PLANES, GREY | {"compression": "zlib", "tile": (128, 256), "predictor": True}),
    "bigtiff": (PLANES, GREY | {"bigtiff": True, "tile": (512, 512), "byteorder": ">"}),
    "big-endian": (PLANES, GREY | {"byteorder": ">"}),
    "separate": (PLANES, GREY | {"planarconfig": "separate", "tile": (64, 64)}),
    "interleaved": (LAST, GREY | {"planarconfig": "contig", "compression": "zstd"}),
    "channels last": (LAST, GREY),
    "channels last, packed": (LAST, GREY | {"compression": "zlib"}),
    "channels between": (PLANES.transpose(1, 0, 2), GREY),
    "float": (PLANES.astype(np.float32), GREY),
    "imagej slices": (PLANES, {"imagej": True, "metadata": {"axes": "ZYX"}}),
    "focal planes": (
        np.stack([PLANES // 2, PLANES]),
        {"imagej": True, "metadata": {"axes": "ZCYX"}},
    ),
    "ome": (PLANES[:, None], {"ome": True, "metadata": {"axes": "CZYX"}}),
}


def all_pixels(slide, level=0):
    level = slide.levels[level]
    result = np.zeros((len(slide.channels), level.height, level.width))
    for rows, columns in level.blocks():
        result[:, rows, columns] = level.read(rows, columns, slide.channels)
    return result


@pytest.mark.parametrize("form", WRITTEN_AS)
def test_every_tiff_layout_gives_the_same_pixels(form, tmp_path):
    values, options = WRITTEN_AS[form]
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert (all_pixels(slide) == PLANES).all()
        assert (all_pixels(slide.select(["4", "2"])) == PLANES[[1, 3]]).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_pictures_lose_only_their_alpha(name, mode, tmp_path):
    picture = Image.fromarray(COLOUR).convert(mode)
    picture.save(tmp_path / name)
    with open_slide(tmp_path / name) as slide:
        assert (all_pixels(slide) == np.atleast_3d(picture).transpose(2, 0, 1)[:3]).all()


def test_sixteen_bit_png_keeps_its_depth(tmp_path):
    import imagecodecs

    for planes in (PLANES[:1], PLANES[:3]):
        pixels = np.ascontiguousarray(planes.transpose(1, 2, 0).squeeze())
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
        with open_slide(tmp_path / "a.png") as slide:
            assert (all_pixels(slide) == planes).all()


def test_a_jpeg_is_decoded_at_a_reduced_size(tmp_path):
    ramp = np.add.outer(np.arange(600), np.arange(700)) // 6
    Image.fromarray(ramp.astype(np.uint8)).save(tmp_path / "a.jpg", quality=95)
    with open_slide(tmp_path / "a.jpg") as slide:
        assert slide.coarsest_level(9).width == 88
        patch = read_patches(slide, np.array([[299.5, 299.5]]), 80, 1)
    assert patch.item() == pytest.approx(ramp[260:340, 260:340].mean(), abs=1.5)


def test_an_ome_pyramid_gives_names_scale_and_its_coarse_level(tmp_path):
    metadata = {"axes": "CYX", "Channel": {"Name": NAMES}, "PhysicalSizeX": 0.5}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(PLANES, subifds=1, tile=(128, 128), metadata=metadata)
        writer.write(np.full((5, 150, 175), 7, np.uint16), subfiletype=1, tile=(128, 128))
    centre = np.array([[300.0, 300.0]])
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.microns_per_pixel == 0.5
        assert slide.select(["abeta", "1"]).channels == (0, 2)
        np.testing.assert_allclose(read_patches(slide, centre, 40, 8), 7, rtol=1e-5)
        assert read_patches(slide, centre, 40, 20).mean() > 1000
        with pytest.raises(td.InputError, match=r"no channels called 'CD3'.*DAPI"):
            slide.select(["CD3"])


def test_imagej_and_qptiff_names_and_scale(tmp_path):
    metadata = {"axes": "CYX", "Labels": NAMES, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", PLANES, imagej=True, resolution=(4, 4), metadata=metadata)
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as writer:
        for name, plane in zip(NAMES, PLANES, strict=True):
            about = f"<ImageType>FullResolution</ImageType><Name>{name}</Name>"
            writer.write(
                plane,
                software="PerkinElmer-QPI",
                description=f"<PerkinElmer-QPI-ImageDescription>{about}"
                "</PerkinElmer-QPI-ImageDescription>",
                metadata=None,
                tile=(256, 256),
                resolution=(4e4, 4e4),
                resolutionunit="centimeter",
            )
    for name in ("a.tif", "a.qptiff"):
        with open_slide(tmp_path / name) as slide:
            assert (list(slide.channel_names), slide.microns_per_pixel) == (NAMES, 0.25)
            assert (all_pixels(slide) == PLANES).all()


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (128, 128)}])
def test_a_truncated_tiff_is_refused(options, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, PLANES, **GREY, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(td.InputError, match="copied in full"), open_slide(path) as slide:
        all_pixels(slide)


@given(st.integers(0, 999), st.integers(1, 30), st.sampled_from([1, 2, 3, 6]), st.integers(3, 50))
def test_patches_are_area_means_whatever_the_blocks(seed, diameter, side, block):
    planes = PLANES[:2, :70, :80]
    corners = np.random.default_rng(seed).integers(0, 40, (5, 2))
    slide = new_slide("a", [Level(70, 80, array_level(planes).read, (block, block + 3))], 2)
    found = read_patches(slide, corners + diameter / 2 - 0.5, diameter, side)
    for patch, (x, y) in zip(found, corners, strict=True):
        fine = planes[:, y : y + diameter, x : x + diameter].repeat(side, 1).repeat(side, 2)
        expected = fine.reshape(2, side, diameter, side, diameter).mean(axis=(2, 4))
        np.testing.assert_allclose(patch, expected, rtol=1e-3, atol=1)


def test_a_patch_at_the_edge_holds_no_invented_pixel():
    slide = array_slide(np.full((50, 60), 9.0), "a")
    np.testing.assert_allclose(read_patches(slide, np.array([[0, 0], [59, 49.0]]), 20, 4), 9, 1e-5)


def test_only_blocks_under_spots_are_read():
    read = []

    def record(rows, columns, channels):
        read.append((rows.start, columns.start))
        return np.ones((1, 512, 512))

    slide = new_slide("a", [Level(51200, 51200, record)], 1)
    read_patches(slide, np.array([[100, 100], [200, 100], [1024, 5300.0]]), 50, 4)
    assert sorted(read) == [(0, 0), (5120, 512), (5120, 1024)]


def test_enhancement_matches_the_whole_image_formula():
    planes = np.random.default_rng(0).lognormal(0, 1, (2, 200, 220))
    slide = new_slide("a", [Level(200, 220, array_level(planes).read, (16, 16))], 2)
    found = all_pixels(enhance(slide, [1], 6, 10))
    bright = np.where(planes[1] > planes[1].mean() + 6 * planes[1].std(), planes[1], 0)
    np.testing.assert_array_equal(found, [planes[0], ndimage.maximum_filter(bright, 10)])


@pytest.mark.parametrize(
    ("name", "size", "n_channels", "microns"),
    [
        ("CMU-1-Small-Region.svs", (2220, 2967), 3, 0.499),
        ("test3-DAPI-2-(387).ndpi", (3968, 4864), 3, 0.228),
        ("cropped_reactive_core.ome.tiff", (100, 100), 48, None),
    ],
)
def test_real_slides(data, name, size, n_channels, microns):
    with open_slide(data / "formats/slides" / name) as slide:
        assert (slide.size, len(slide.channels)) == (size, n_channels)
        assert slide.microns_per_pixel == pytest.approx(microns, abs=1e-3)
        assert all_pixels(slide, -1).std() > 0


def test_our_tiff_reader_agrees_with_openslide(data):
    import openslide

    path = data / "formats/slides/CMU-1-Small-Region.svs"
    with open_slide(path) as slide, openslide.OpenSlide(path) as oracle:
        expected = np.asarray(oracle.read_region((0, 0), 0, slide.size))[..., :3]
        assert np.abs(all_pixels(slide) - expected.transpose(2, 0, 1)).mean() < 1
