"""What the benchmarks share: the list of sections, and timing a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"
COMMAND = Path(sys.executable).with_name("tissuedomains")
PEER = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers.py"]


def sections(data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "benchmark.csv", dtype={"section": str})
    for column in ("input", "image", "annotation"):
        table[column] = [data / name if isinstance(name, str) else None for name in table[column]]
    table["has_image"] = table["image"].notna() | table["input"].map(Path.is_dir)
    return table


def reference(section) -> pd.Series:
    return pd.read_csv(section.annotation, dtype=str).set_index("barcode")["annotation"]


def measure(command: list) -> tuple[float, float]:
    """Seconds and peak GiB of a command."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = status
        if status:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode()}")
    return seconds, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def compile_peers() -> None:
    """Some installers leave this to the first run, which would flatter us."""
    subprocess.run([PEER[0], "-m", "compileall", "-qq", PEER[0].parents[1] / "lib"], check=False)


def save(table: pd.DataFrame, name: str) -> None:
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False)


def by_dataset(table: pd.DataFrame) -> pd.DataFrame:
    """Means over each data set's sections, and then over the data sets."""
    means = table.groupby("dataset", sort=False).mean(numeric_only=True)
    means.loc["mean"] = means.mean()
    return means
