"""The morphology workflow: python morphology.py DATA accuracy|paper|genes|factors|speed."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, measure, reference, sections
from PIL import Image
from scipy import sparse
from scipy.special import kl_div
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score

import tissuedomains as td
from tissuedomains.analysis.factors import fit_factors
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress

Image.MAX_IMAGE_PIXELS = None


def stained_sections(data: Path) -> pd.DataFrame:
    table, folder = sections(data).dropna(subset="image"), data / "prostate/P3.3"
    files = {"input": "spots.csv", "image": "image.jpg", "annotation": "annotation.csv"}
    prostate = {"section": "P3.3", "microns_per_pixel": 2.757, "n_domains": 2}
    prostate |= {column: folder / name for column, name in files.items()}
    return pd.concat([table, pd.DataFrame([prostate])])


def image_of(section):
    if section.section != "A1":
        return section.image
    pixels = np.array(Image.open(section.image).convert("RGB"))
    pixels[:535, 1500:] = 0  # A thumbnail there shows the pathologist's outlines.
    return pixels


def accuracy(data: Path, variants: dict, n_seeds: int = 3) -> None:
    rows = {}
    for section in stained_sections(data).itertuples():
        adata, truth = td.read(section.input), reference(section)
        given = {"image": image_of(section), "microns_per_pixel": section.microns_per_pixel}
        for name, settings in variants.items():
            scores = []
            for seed in range(n_seeds):
                td.find_regions(adata, int(section.n_domains), seed=seed, **given, **settings)
                scores.append(adjusted_rand_score(truth, adata.obs["region"][truth.index]))
            rows[name, section.section] = np.mean(scores)
    table = pd.Series(rows).unstack()
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


def genes(data: Path) -> None:
    table = sections(data).query("dataset == 'her2st_serial'")
    cuts = [td.read(path) for path in table["input"]]
    td.find_regions(
        cuts, 3, image=list(table["image"]), microns_per_pixel=list(table["microns_per_pixel"])
    )
    print(td.predict_genes(cuts).attrs)


def factors(data: Path) -> None:
    """Both methods without priors, on the 5,000 most abundant genes, as the product uses."""
    for path in ("her2st/A1/counts.h5ad", "her2st_serial/C2/counts.h5ad", "dlpfc/151673"):
        counts = sparse.csr_array(td.read(data / path).X, dtype=np.float32)
        counts = counts[:, np.sort(np.argsort(-counts.sum(axis=0))[:5000])]
        dense, start = counts.toarray(), time.perf_counter()
        with own_threads():
            ours = fit_factors(
                counts, 25, prior=0, rng=np.random.default_rng(0), progress=Progress()
            )
        middle, peer = (
            time.perf_counter(),
            NMF(25, beta_loss="kullback-leibler", solver="mu", random_state=0),
        )
        with warnings.catch_warnings(action="ignore"):
            theirs = peer.fit_transform(dense)
        end = time.perf_counter()
        rates = (
            dense.sum(axis=1, keepdims=True) * ours.activities @ ours.profiles,
            theirs @ peer.components_,
        )
        own, other = (kl_div(dense, one + 1e-12).sum(dtype=float) for one in rates)
        print(f"{path}: {middle - start:.2f} s against {end - middle:.2f} s,", end=" ")
        print(f"divergence ratio {own / other:.4f}")


def speed(data: Path) -> None:
    """A 30 mm² mosaic of real tissue, with 3,500 spots at a pitch of 100 µm; and a cortex."""
    with tempfile.TemporaryDirectory() as name:
        folder, side = Path(name), 8050
        piece = np.asarray(
            Image.open(data / "her2st_serial/C2/image.jpg").crop((4700, 5100, 7200, 7200))
        )
        mosaic = np.pad(piece, ((0, side - 2100), (0, side - 2500), (0, 0)), mode="symmetric")
        Image.fromarray(mosaic).save(folder / "mosaic.jpg", quality=90)
        del mosaic
        rows, columns = np.mgrid[:64, :55].reshape(2, -1)[:, :3500]
        places = {"x": 60 + 145.3 * (columns + rows % 2 / 2), "y": 60 + 125.8 * rows}
        pd.DataFrame(places).rename_axis("barcode").to_csv(folder / "spots.csv")
        run = [COMMAND, "morphology", folder / "spots.csv", "--image", folder / "mosaic.jpg"]
        run += ["--microns-per-pixel", 0.688, "--regions", 3, "--no-cache"]
        paper = [COMMAND, "run", data / "dlpfc/151673", "--preset", "paper", "--domains", 7]
        commands = {
            "morphology": run,
            "morphology, labels only": [*run, "--labels-only"],
            "run --preset paper, labels only": [*paper, "--labels-only"],
        }
        for number, (name, words) in enumerate(commands.items()):
            seconds, gib = measure([*words, "-o", folder / str(number)])
            print(f"{name:32} {seconds:5.1f} s {gib:5.2f} GiB")


TASKS = {
    "accuracy": lambda data: accuracy(data, {"default": {}, "colour": {"model": "colour"}}),
    "paper": lambda data: accuracy(data, {"paper": {"preset": "paper"}}, n_seeds=1),
    "genes": genes,
    "factors": factors,
    "speed": speed,
}

if __name__ == "__main__":
    for task in sys.argv[2:] or TASKS:
        TASKS[task](Path(sys.argv[1]))
