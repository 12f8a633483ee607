"""Guided domains, steered by a user who is simulated from the reference labels.

python guided.py DATA

Only unmarked spots are scored. The unguided fit has the true count, unless a row says otherwise.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, permutations
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, by_dataset, reference, save, sections
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import tissuedomains as td
from tissuedomains.api.refiner import Refiner
from tissuedomains.spatial.graph import neighbour_graph

STROKE, REPEATS, RANDOM_MARKS = 3, 5, 30
CORRECTIONS = (0, 2, 5, 10, 15, 20, 30, 40)
COHORTS = ("dlpfc", "merfish", "starmap", "baristaseq")
CORTEX_MARKERS = {
    "L1": ["RELN", "AQP4", "MT1G"],
    "L2": ["HPCAL1", "CUX2", "LAMP5"],
    "L3": ["CARTPT", "ADCYAP1", "MFGE8"],
    "L4": ["RORB", "PVALB", "SYT2"],
    "L5": ["PCP4", "TRABD2A", "HTR2C"],
    "L6": ["KRT17", "CCK", "NTNG2"],
    "WM": ["MOBP", "MBP", "PLP1"],
}


class User:
    """Knows the reference. Marks and labels are its codes, and numbered domains get higher ones."""

    def __init__(self, adata, truth: pd.Series) -> None:
        known = pd.Categorical(truth.reindex(adata.obs_names).where(adata.obs["domain"].notna()))
        self.truth, self.refiner = known.codes.astype(int), Refiner(adata)
        self.names = [f"region {name}" for name in known.categories]
        self.places = adata.obsm["spatial"][:, :2].astype(float)
        self.edges = neighbour_graph(self.places, 6).adjacency.tocoo()

    def stroke(self, wanted: np.ndarray) -> np.ndarray:
        """The spots nearest to the deepest point of the largest piece of one wanted region."""
        first, second = self.edges.coords
        joins = wanted[first] & wanted[second] & (self.truth[first] == self.truth[second])
        graph = sparse.csr_array((joins[joins], (first[joins], second[joins])), self.edges.shape)
        pieces = connected_components(graph, directed=False)[1]
        inside = pieces == np.bincount(pieces[wanted]).argmax()
        rim = np.unique(second[inside[first] & ~inside[second]])
        own, outside = self.places[inside], self.places[rim if len(rim) else ~inside]
        deepest = own[KDTree(outside).query(own)[0].argmax()]
        order = np.argsort(np.linalg.norm(own - deepest, axis=1), kind="stable")
        return np.flatnonzero(inside)[order[:STROKE]]

    def marking(self, rows, marks=None) -> np.ndarray:
        marks = np.full(len(self.truth), -1) if marks is None else marks.copy()
        marks[rows] = self.truth[rows]
        return marks

    def first_strokes(self, regions=None) -> np.ndarray:
        regions = range(len(self.names)) if regions is None else regions
        return self.marking(np.concatenate([self.stroke(self.truth == one) for one in regions]))

    def update(self, marks: np.ndarray):
        return self.refiner.update(pd.Categorical.from_codes(marks, self.names))

    def guided(self, marks: np.ndarray) -> np.ndarray:
        found = self.update(marks)
        codes = pd.Index([*self.names, *found.names[found.n_named :]]).get_indexer(found.names)
        return codes[found.labels]

    def nearest(self, marks: np.ndarray) -> np.ndarray:
        return marks[marks >= 0][KDTree(self.places[marks >= 0]).query(self.places)[1]]

    def ari(self, marks: np.ndarray, labels: np.ndarray) -> float:
        scored = (marks < 0) & (self.truth >= 0)
        return adjusted_rand_score(self.truth[scored], labels[scored])

    def curve(self, method) -> dict:
        marks, scores = self.first_strokes(), {}
        for done in range(max(CORRECTIONS) + 1):
            labels = method(marks)
            if done in CORRECTIONS:
                scores[f"{method.__name__} {done}"] = self.ari(marks, labels)
            if (wrong := (labels != self.truth) & (self.truth >= 0) & (marks < 0)).any():
                marks = self.marking(self.stroke(wrong), marks)
        return scores


def suggestions(user: User, rng) -> dict:
    marks = user.first_strokes()

    def with_more(rows) -> float:
        return user.ari(more := user.marking(rows, marks), user.guided(more))

    free = np.flatnonzero((marks < 0) & (user.truth >= 0))
    random = [with_more(rng.choice(free, 10, replace=False)) for _ in range(REPEATS)]
    return {"suggested": with_more(user.update(marks).suggestions), "random": np.mean(random)}


def half_of_the_regions(user: User, rng) -> dict:
    count, trials = len(user.names), []
    for _ in range(REPEATS):
        regions = rng.choice(count, count // 2, replace=False)
        labels = user.guided(marks := user.first_strokes(regions))
        inside, scored = np.isin(user.truth, regions), (marks < 0) & (user.truth >= 0)
        trials.append(
            {
                "half: ari": user.ari(marks, labels),
                "half: filled": pd.Series(labels == user.truth)[scored & inside].mean(),
                "half: left numbered": (labels >= count)[scored & ~inside].mean(),
            }
        )
    return pd.DataFrame(trials).mean().to_dict()


def honesty(user: User, rng) -> dict:
    """The left-out accuracy and the confidence, beside the truth, for marks at random places."""
    rows = rng.choice(np.flatnonzero(user.truth >= 0), RANDOM_MARKS, replace=False)
    found = user.update(marks := user.marking(rows, user.first_strokes()))
    scored = (marks < 0) & (user.truth >= 0)
    return {
        "left out": found.accuracy,
        "confidence": found.confidence[scored].mean(),
        "accuracy": (user.guided(marks) == user.truth)[scored].mean(),
    }


def assess(section) -> dict:
    adata, truth, rng = td.read(section.input), reference(section), np.random.default_rng(0)
    td.find_domains(adata, int(section.n_domains), use_image=False)
    user = User(adata, truth)
    scores = {"dataset": section.dataset, "section": section.section}
    scores["unguided"] = user.ari(user.first_strokes(), user.refiner.base.labels)
    scores |= user.curve(user.guided) | user.curve(user.nearest)
    scores |= suggestions(user, rng) | half_of_the_regions(user, rng) | honesty(user, rng)
    for name, count in (("auto", "auto"), ("twice", 2 * int(section.n_domains))):
        other = User(td.find_domains(adata, count, use_image=False, copy=True), truth)
        marks = other.first_strokes()
        scores[f"{name}: unguided"] = other.ari(marks, other.refiner.base.labels)
        scores[f"{name}: guided 0"] = other.ari(marks, other.guided(marks))
    if section.dataset == "dlpfc":
        td.refine(adata, markers=CORTEX_MARKERS)
        scores["markers"] = (adata.obs["domain"].astype(str)[truth.index] == truth).mean()
    return scores


def transfer(cohort: pd.DataFrame) -> list[dict]:
    """Each section's annotation labels each other: in a joint fit, and by its own saved model."""
    rows, count = list(cohort.itertuples()), int(cohort["n_domains"].max())
    joint, truths = [td.read(one.input) for one in rows], [reference(one) for one in rows]
    alone = [one.copy() for one in joint]
    td.find_domains(joint, count, use_image=False)
    for adata, truth in zip(alone, truths, strict=True):
        td.find_domains(adata, count, use_image=False)
        td.refine(adata, truth)
    found = []
    for source, target in permutations(range(len(rows)), 2):
        model = td.Domains.load(alone[source])
        results = {
            "unguided": joint[target],
            "joint": td.refine(dict(enumerate(joint)), {source: truths[source]}, copy=True)[target],
            "predicted": model.predict(td.read(rows[target].input), copy=True),
        }
        truth = truths[target]
        scores = {
            name: adjusted_rand_score(truth, one.obs["domain"].cat.codes[truth.index])
            for name, one in results.items()
        }
        found.append({"dataset": rows[0].dataset, **scores})
    return found


def draw(means: pd.Series) -> None:
    figure = Figure((4.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for method, label in (("guided", "Guided"), ("nearest", "The nearest mark's name")):
        axes.plot(CORRECTIONS, [means[f"{method} {n}"] for n in CORRECTIONS], "o-", label=label)
    axes.axhline(means["unguided"], color="grey", linestyle=":", label="Unguided")
    axes.set(xlabel="Corrections after one stroke for each region", ylabel="ARI", ylim=(0, 1))
    axes.legend(frameon=False)
    figure.savefig(RESULTS / "guided.png", dpi=150)


if __name__ == "__main__":
    labelled = sections(Path(sys.argv[1])).dropna(subset="annotation")
    cohorts = [labelled[labelled["dataset"] == name] for name in COHORTS]
    with ProcessPoolExecutor(
        initializer=warnings.simplefilter, initargs=("ignore", td.Note)
    ) as pool:
        each = pool.map(assess, [section for _, section in labelled.iterrows()])
        pairs = pool.map(transfer, cohorts)
        results, transfers = pd.DataFrame(each), pd.DataFrame(chain.from_iterable(pairs))
    save(results, "guided")
    save(transfers, "guided_transfer")
    print((table := by_dataset(results)).T.round(3).to_string())
    draw(table.loc["mean"])
    wins = (table["suggested"] > table["random"]).drop("mean")
    print(f"Suggested marks beat random ones on {wins.sum()} of {len(wins)} data sets.")
    print(by_dataset(transfers).round(3).to_string())
