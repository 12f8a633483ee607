"""Whole processes, timed in turn with NichePCA and with another release of ours."""

import argparse
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from cohorts import write_cohort
from common import COMMAND, PEER, compile_peers, measure, save
from scaling import N_DOMAINS, elsewhere, write_cells


def in_turn(commands: dict, repeats: int, *, warm: bool = True) -> list[dict]:
    """Alternating evens out a machine's changes of pace."""
    turns = [
        {name: measure(words) for name, words in commands.items()} for _ in range(warm + repeats)
    ]
    return [
        {"job": job, "by": by, "seconds": seconds, "gib": gib}
        for turn in turns[warm:]
        for (job, by), (seconds, gib) in turn.items()
    ]


def jobs(releases: dict, folder: Path, lines: dict) -> dict:
    """`OUT` stands for the results of the same release's first job."""
    return {
        (job, by): [
            command,
            *(folder / by / "0" if word == "OUT" else word for word in words),
            *("-o", folder / by / str(number), "--overwrite"),
        ]
        for number, (job, words) in enumerate(lines.items())
        for by, command in releases.items()
    }


def section(name: str, source: Path, count: int, unit: str, releases: dict, folder: Path) -> dict:
    (names := folder / "names.csv").write_text("domain,name\n1,first\n")
    run = ["run", source, "--domains", count]
    lines = {
        f"{name}, every output": run,
        f"{name}, labels": [*run, "--labels-only"],
        f"{name}, rename": ["rename", "OUT", names],
        f"{name}, recut": ["recut", "OUT", "--domains", 4],
    }
    peer = [*PEER, "nichepca", source, count, unit, 0, folder / "peer.csv"]
    return jobs(releases, folder, lines) | {(f"{name}, labels", "NichePCA"): peer}


def visium(data: Path, releases: dict, folder: Path) -> list[dict]:
    return in_turn(section("Visium", data / "dlpfc/151673", 7, "spots", releases, folder), 3)


def cells(data: Path, releases: dict, folder: Path) -> list[dict]:
    elsewhere(write_cells, data, 140_000, source := folder / "cells.h5ad")
    commands = section("140,000 cells", source, N_DOMAINS, "cells", releases, folder)
    # Run `visium` first: it warms every process, in far less time.
    kept = {key: words for key, words in commands.items() if key[1] == "now" or "labels" in key[0]}
    return in_turn(kept, 1, warm=False)


def cohort(data: Path, releases: dict, folder: Path) -> list[dict]:
    elsewhere(write_cohort, data, folder / "cohort")
    words = ["run", *sorted((folder / "cohort").iterdir()), "--domains", 7, "--labels-only"]
    commands = jobs(
        releases, folder, {"48 sections, labels": [*words, "--cache", folder / "cache"]}
    )
    rows = []
    for name, command in commands.items():
        rows += in_turn({name: command}, 1, warm=False)
        shutil.rmtree(folder / "cache")
    return rows


def huge(data: Path, releases: dict, folder: Path) -> list[dict]:
    elsewhere(write_cells, data, 10_000_000, source := folder / "cells.h5ad")
    words = ["run", source, "--domains", N_DOMAINS, "--labels-only"]
    return in_turn(jobs(releases, folder, {"10 million cells, labels": words}), 1, warm=False)


def paper(data: Path, releases: dict, folder: Path) -> list[dict]:
    words = ["run", data / "dlpfc/151673", "--domains", 7, "--labels-only", "--preset", "paper"]
    return in_turn(jobs(releases, folder, {"Visium, --preset paper": words}), 1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (visium, cells, cohort, huge, paper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmark.csv")
    parser.add_argument("parts", nargs="*", choices=parts, help="all of them by default")
    parser.add_argument("--before", type=Path, help="the command of another release")
    asked = parser.parse_args()
    releases = {"now": COMMAND} | ({"before": asked.before} if asked.before else {})
    compile_peers()
    for part in asked.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            runs = pd.DataFrame(parts[part](asked.data, releases, Path(scratch)))
        save(runs, f"speed-{part}")
        print(runs.groupby(["job", "by"], sort=False).median().round(2).to_string(), flush=True)
