"""Time and memory on a large simulated scan, beside the time to decode it."""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import tifffile
from common import COMMAND, measure

from tissuedomains.datasets.simulation import hexagonal_grid, simulate_counts

SIDE, TILE, N_CHANNELS = 20_000, 512, 5


def write_inputs(folder: Path) -> None:
    """5,000 spots in four layers, on a scan whose second stain marks a disc."""
    rng = np.random.default_rng(0)
    places = hexagonal_grid(66)[:5000] * 14
    adata = anndata.AnnData(simulate_counts((places[:, 1] // 5000).astype(int), 3000, 3000, rng))
    adata.obsm["spatial"] = places
    adata.write_h5ad(folder / "counts.h5ad")
    noise = rng.poisson(400, (2 * TILE, 2 * TILE)).astype(np.uint16)

    def tiles():
        for channel, top, left in np.ndindex(N_CHANNELS, -(-SIDE // TILE), -(-SIDE // TILE)):
            y, x = np.ogrid[top * TILE : (top + 1) * TILE, left * TILE : (left + 1) * TILE]
            row, column = rng.integers(TILE, size=2)
            tile = noise[row : row + TILE, column : column + TILE].copy()
            if channel == 1:
                tile[(x - 12_000) ** 2 + (y - 9000) ** 2 < 3000**2] += 600
            yield tile

    layout = {"shape": (N_CHANNELS, SIDE, SIDE), "dtype": np.uint16, "tile": (TILE, TILE)}
    packing = {"compression": "zlib", "compressionargs": {"level": 1}, "bigtiff": True}
    tifffile.imwrite(folder / "scan.tif", tiles(), photometric="minisblack", **layout, **packing)


def decoding_seconds(folder: Path) -> float:
    """The tiles under the spots, with tifffile on every core."""
    places = anndata.read_h5ad(folder / "counts.h5ad").obsm["spatial"]
    corners = np.vstack([places + np.array([x, y]) for x in (-77, 77) for y in (-77, 77)])
    needed = np.unique((corners // TILE).astype(int) @ [1, -(-SIDE // TILE)])
    start = time.perf_counter()
    with tifffile.TiffFile(folder / "scan.tif") as tiff, ThreadPoolExecutor() as pool:
        for page in tiff.pages:
            decode = page.decode
            spans = [
                [table[i] for i in needed] for table in (page.dataoffsets, page.databytecounts)
            ]
            segments = tiff.filehandle.read_segments(*spans)
            list(pool.map(lambda segment, decode=decode: len(decode(*segment)), segments))
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as name:
        folder = Path(name)
        # In other processes, whose memory the measured ones do not inherit.
        with ProcessPoolExecutor(1) as worker:
            worker.submit(write_inputs, folder).result()
            decoding = worker.submit(decoding_seconds, folder).result()
        run = [COMMAND, "run", folder / "counts.h5ad", "--domains", 5, "--labels-only"]
        without = measure([*run, "-o", folder / "a"])[0]
        seconds, gib = measure([*run, "-o", folder / "b", "--image", folder / "scan.tif"])
    print(f"Decoding {decoding:.1f} s, without the image {without:.1f} s.")
    print(
        f"With it {seconds:.1f} s ({seconds / (decoding + without):.2f}x their sum), {gib:.2f} GiB."
    )
