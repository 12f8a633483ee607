"""The README's chart of accuracy against time, from the runs that side_by_side.py saved."""

import pandas as pd
from common import RESULTS, ROOT
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

METHODS = {
    "no-image": ("tissuedomains", "#0b6e99"),
    "nichepca": ("NichePCA", "#c2571a"),
    "banksy": ("BANKSY", "#5f6b73"),
}

if __name__ == "__main__":
    runs = pd.concat(map(pd.read_csv, RESULTS.glob("side-by-side-*.csv")))
    each = runs.groupby(["method", "dataset"])[["ari", "seconds"]].mean()
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    ax = figure.subplots()
    for method, (name, colour) in METHODS.items():
        own = each.loc[method]
        centre = own["seconds"].median(), own["ari"].mean()
        ax.scatter(own["seconds"], own["ari"], s=14, color=colour, alpha=0.35, linewidths=0)
        ax.scatter(*centre, s=130, color=colour, edgecolors="white", zorder=3)
        style = {"color": colour, "weight": "bold", "va": "center"}
        ax.annotate(name, centre, (10, 0), textcoords="offset points", **style)
    ax.set(xscale="log", xlabel="Seconds for a section, as a whole process", ylabel="ARI")
    ax.set_title(f"{len(own)} data sets. Large dots: mean ARI at the median time", size=10)
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    ax.set_xticks([1, 2, 5, 10, 20, 50])
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/pictures/peers.png", dpi=130)
