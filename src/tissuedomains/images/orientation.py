"""The eight ways to turn or mirror an image, and where spots then fall on it."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Floats, Pixels

# What is done to the image, in order: swap the axes, reverse x, reverse y.
ORIENTATIONS = {
    "as-is": (False, False, False),
    "mirror-x": (False, True, False),
    "mirror-y": (False, False, True),
    "turn-180": (False, True, True),
    "transpose": (True, False, False),
    "turn-right": (True, True, False),
    "turn-left": (True, False, True),
    "transverse": (True, True, True),
}


@dataclass(frozen=True)
class Placement:
    zoom: float = 1.0
    """Pixels for each unit of the coordinates."""
    orientation: str = "as-is"

    def turned_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if ORIENTATIONS[self.orientation][0] else size

    def centres(self, coordinates: Floats, size: tuple[int, int]) -> Floats:
        """The spots' x and y in the file's own pixels."""
        swap, *reversed_axes = ORIENTATIONS[self.orientation]
        turned = (coordinates[:, :2] + 0.5) * self.zoom - 0.5
        turned = np.where(reversed_axes, np.array(self.turned_size(size)) - 1 - turned, turned)
        return turned[:, ::-1] if swap else turned

    def matrix(self, size: tuple[int, int]) -> Floats:
        """The same, as an affine map."""
        origin, *axes = self.centres(np.eye(3, 2, -1), size)
        return np.vstack([np.column_stack([*(axes - origin), origin]), [0, 0, 1]])

    def turn(self, pixels: Pixels) -> Pixels:
        """Orient the last two axes."""
        swap, reverse_x, reverse_y = ORIENTATIONS[self.orientation]
        pixels = pixels.swapaxes(-1, -2) if swap else pixels
        return pixels[..., :: -1 if reverse_y else 1, :: -1 if reverse_x else 1]
