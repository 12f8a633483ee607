"""Proust's refinement: a majority vote among nearby spots."""

import numpy as np

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import nearest_spots


def majority_vote(labels: Ints, coordinates: Floats, n_voters: int) -> Ints:
    """Give each spot the commonest label of its `n_voters` nearest other spots.

    A tie goes to the label whose first voter is nearest.
    """
    if n_voters == 0:
        return labels
    votes = labels[nearest_spots(coordinates, n_voters)[1]]
    rows = np.arange(len(labels))
    tally = np.stack([(votes == label).sum(axis=1) for label in range(labels.max() + 1)], axis=1)
    return votes[rows, tally[rows[:, None], votes].argmax(axis=1)]
