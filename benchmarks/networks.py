"""Each network's time on each device, and its agreement with the first: python networks.py cpu cuda

The inputs are simulated and the weights random, so nothing is read or downloaded.
"""

import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from scipy import ndimage, sparse

from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import PRESETS
from tissuedomains.embedding.graph_autoencoder import fit_graph_autoencoder
from tissuedomains.embedding.network import Network
from tissuedomains.embedding.patch_autoencoder import fit_patch_autoencoder
from tissuedomains.embedding.registry import locate_model
from tissuedomains.embedding.tiling import Scan, single_pass
from tissuedomains.images.plain import array_slide
from tissuedomains.spatial.graph import neighbour_graph

N_SPOTS, PAPER = 3600, PRESETS["run"]["paper"]
# The side of each network's slide, in pixels.
SLIDES = {"resnet18": 2800, "vit_small_patch16_224": 1400}


def genes(device: str):
    rng = np.random.default_rng(0)
    counts = sparse.random_array((N_SPOTS, 3000), density=0.08, dtype=np.float32, rng=rng).tocsr()
    graph, settings = neighbour_graph(rng.random((N_SPOTS, 2)), 6), replace(PAPER, device=device)
    sizes = {"n_channels": 1, "width": settings.gene_width}
    loadings = fit_graph_autoencoder(counts, graph, settings, **sizes, rng=rng, progress=Progress())
    return (loadings[:200] @ loadings[:200].T).ravel()


def patches(device: str):
    rng = np.random.default_rng(0)
    pixels = (rng.uniform(2, 9, (500, 3, 1, 1)) + rng.random((500, 3, 48, 48))).astype(np.float32)
    model = fit_patch_autoencoder(pixels, replace(PAPER, device=device), rng, Progress())
    return model.transform(pixels)


def tiles(request: str, scan: Scan, device: str):
    return single_pass(scan, Network(locate_model(request), device), 400, 2, Progress())


def slide_jobs(folder: Path):
    import timm

    rng = np.random.default_rng(0)
    for architecture, side in SLIDES.items():
        weights = folder / f"{architecture}.safetensors"
        save_file(timm.create_model(architecture).state_dict(), weights)
        colours = ndimage.zoom(
            rng.uniform(60, 200, (8, 8, 3)), (side / 320, side / 320, 1), order=1
        )
        pixels = colours.repeat(40, 0).repeat(40, 1).astype(np.uint8)
        pixels += rng.integers(0, 50, pixels.shape, np.uint8)
        centres = rng.uniform(0, len(pixels) - 1, (N_SPOTS, 2))
        scan = Scan(array_slide(pixels, "slide"), centres, 2, 255)
        yield f"{architecture}, {side} pixels", partial(tiles, f"{architecture}={weights}", scan)


def main(devices: list[str]) -> None:
    torch.manual_seed(0)
    for device in devices:
        start = time.perf_counter()
        torch.ones(1, device=device).item()
        print(f"starting {device}: {time.perf_counter() - start:.1f} s")
    with tempfile.TemporaryDirectory() as folder, own_threads():
        jobs = {"graph autoencoder": genes, "patch autoencoder": patches}
        jobs |= slide_jobs(Path(folder)) if find_spec("timm") else {}
        for name, job in jobs.items():
            results = []
            for device in devices:
                start = time.perf_counter()
                values = job(device)
                seconds = time.perf_counter() - start
                results.append((values - values.mean(axis=0)).ravel())
                r = np.corrcoef(results[0], results[-1])[0, 1]
                print(f"{name:40} {device:6} {seconds:6.1f} s   r = {r:.5f}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["cpu"])
