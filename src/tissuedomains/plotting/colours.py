"""One colour for each domain, the same in every picture."""

from matplotlib import colormaps
from matplotlib.colors import to_hex

# Okabe and Ito's colour-blind safe set, then Paul Tol's muted and light ones.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#56b4e9", "#d55e00", "#332288",
    "#999933", "#882255", "#44bb99", "#ffaabb", "#117733", "#aa4499", "#ddcc77", "#555555",
)  # fmt: skip
UNLABELLED = "#c8c8c8"
GOLDEN_RATIO = 0.618034


def palette(count: int) -> list[str]:
    extra = (to_hex(colormaps["turbo"](i * GOLDEN_RATIO % 1)) for i in range(count - len(PALETTE)))
    return [*PALETTE[:count], *extra]
