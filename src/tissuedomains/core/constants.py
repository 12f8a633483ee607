"""Every number that shapes the default method's result, in the order of docs/method.md.

The steps read them when they run, so that benchmarks/ablation.py can try other values.
"""

# Components
SUBSPACE = 48
SMOOTHED_AXES = 10
SMOOTHED_STEPS = 2
SPOTS_PER_AXIS = 400
"""With fewer spots, a smoothed axis would mostly fit noise."""

# Scale
SPOTS_PER_STEP = 14.0
"""A section gets one smoothing step for this many spots along its side."""
CELL_STEPS = 4
MOST_STEPS = 16
FINE_SHARE = 0.5
"""The fine scale has this share of the steps for pure noise, and none for a clean component."""
EDGE_STEP = 6.0
"""An image is not smoothed across a step of this many usual differences."""

# Weights
SPATIAL_EVIDENCE = 4.5
"""In standard deviations of Moran's I among shuffled spots."""
LEAST_DEPOSIT_SHARE = 0.005
LEAD_COMPONENTS = 26
LEAST_CEILING = 6.0
"""A modality may be this strong, in units of its noise, even beside a weak lead."""
HISTOLOGY_SHARE = 0.03
"""Folds, tears and uneven staining are the strongest patterns in most H&E."""
DISTINCT_LEVELS = 0.6

# Batches
PROTOTYPES = 32
LANDMARKS = 24
SHIFT_PRICE = 0.02
"""Of two shifts that fit about as well, the shorter wins."""
BATCH_MATCH = 0.75
ATLAS_MATCH = 0.5
"""A shift must explain these shares of the variation within either. A rich atlas explains much."""
LEAST_GAIN = 0.1
SAME_KIND = 0.5
"""Tissue is of a prototype's kind if it has this share of what sets the prototype apart."""
CHANCE = 2.5
"""A landmark occupies a prototype within this many times the usual squared distance."""
MOST_CHANGES = 4
NOISE_REACH = 2.0
TISSUE_REACH = 0.3
"""New tissue lies beyond a multiple of the noise, plus a share of the tissue's variance."""

# Ensemble
STATES = 30
FLATTENING = 0.7
COMPONENT_SHARES = (0.3, 0.55, 1.0)
MIXTURE_SIZES = (3, 4, 6, 9, 13, 20)
MIXTURE_SPOTS = 1500
MIXTURE_STEPS = 8
SHRINKAGE = 0.15
"""Of every covariance, towards a sphere. Without it, the modalities' weights would do nothing."""
KEPT_SHARE = 2 / 3

# Hierarchy
VOTES = 32
LEAVES = 48
SHARPNESS = 10.0
SIZE_POWER = 0.75
DISTINCT_GAP = 4.0
"""Groups whose whitened components differ by this squared distance are half distinct."""
SURE_LIKENESS = 0.5
PRICE = 0.35

# Confidence
CONFIDENCE_STEPS = 2
CONFIDENCE_POWER = 4
CHANCE_CONFIDENCE = 0.2
"""What is left of it where no modality has spatial structure."""
