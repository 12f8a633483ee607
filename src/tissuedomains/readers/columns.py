"""What a column's name says about it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tissuedomains.core.arrays import Bools
from tissuedomains.readers.numerals import share_of_numbers

STATED_SAMPLE_COLUMNS = ("library_id", "sample")
SAMPLE_COLUMNS = (*STATED_SAMPLE_COLUMNS, "sample_id", "section", "slice", "slice_id", "orig.ident")

# These patterns are for the whole of a name, as `words` writes it.
_NUMBERED = r"s?(_?(id|name|key|label|number|numeric|no|nr|num|index|idx))*"
SECTION = re.compile(
    r"((tissue|brain)_)?(sample|section|slice|slide|library|batch|image|puck|chip|specimen"
    rf"|capture_area|list_id|orig_ident){_NUMBERED}"
)
FIELD = re.compile(rf"(fov|field|field_of_view|tile){_NUMBERED}")
ORIGIN = re.compile(
    r"(.*_)?(sample|section|slice|slide|library|batch|patient|donor|subject|mouse|animal|embryo"
    r"|individual|case|condition|treatment|genotype|replicate|rep|run|experiment|dataset|file"
    r"|core|roi|timepoint|bregma)s?(id|name)?(_.*)?"
)
# These name sections in some files, and parts of one in others.
PLACE = re.compile(rf"(region|tissue|area|well|array|site|source|origin|acquisition){_NUMBERED}")
WITHIN_A_SECTION = re.compile(
    r".*(type|cluster|class|annot|leiden|louvain|domain|niche|layer|phase|snn_res|optical).*"
    r"|(.*_)?(x|y|z(slice|stack|plane|pos|level)?|row|col|column|plane|depth"
    r"|ident|labels?|cell_id|instance_id)(_.*)?"
)

REMARKS = re.compile(r"(.*_)?(remark|comment|note|description|todo)s?")

SLIDE_COORDINATES = (
    ("CenterX_global_px", "CenterY_global_px"),
    ("x_global_px", "y_global_px"),
    ("x_global", "y_global"),
    ("global_x", "global_y"),
    ("x_slide_mm", "y_slide_mm"),
)
COORDINATES = (
    ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    *SLIDE_COORDINATES,
    ("x_centroid", "y_centroid"),
    ("center_x", "center_y"),
    ("imagecol", "imagerow"),
    ("x", "y"),
    *(
        (name.format("x"), name.format("y"))
        for name in (
            *("centroid_{}", "sdim{}", "{}coord", "{}_coordinate", "coord_{}", "spatial_{}"),
            *("{}_position", "cell_{}_position", "{}_pos", "pos_{}", "{}_location", "pixel_{}"),
            *("location_center_{}", "{}_center", "centre_{}", "cell_{}", "c{}", "center{}_local"),
        )
    ),
    ("spatial_1", "spatial_2"),
    ("centroid-1", "centroid-0"),
)

# No gene or antibody is called by one of these words.
_FACT_WORDS = (
    "area|volume|perimeter|diameter|radius|width|height|length|size|eccentricity|solidity|extent"
    "|circularity|roundness|compactness|elongation|orientation|caliper|feret|anisotropy|ratio"
    "|aspect|centroid|center|centre|position|location|coord|coordinate|distance|neighbou?r"
    "|imagerow|imagecol|sdim[xyz]|[xyz](?:min|max|coord)|bbox|array|pxl|cluster|leiden|louvain"
    "|kmeans|mclust|seurat|ident|label|annotation|class|classification|type|celltype|domain|region"
    "|layer|niche|phase|sample|section|slice|slide|library|batch|fov|tile|field|image|roi|core"
    "|patient|donor|subject|animal|condition|treatment|group|replicate|timepoint|age|sex|bregma"
    "|tissue|count|ncount|nfeature|ngene|numi|umi|total|sum|detected|depth|transcript|percent|pct"
    "|fraction|doublet|quality|qc|confidence|index|barcode|object|parent|entity|entityid|cellid"
    "|unnamed|remark|comment|note|libsize|sizefactor|complexity|density|segmentation|nuclei"
    "|graphclust|clust|grade|zone|stage|pseudotime|bayes_?space|truth|date|read|weeks|days"
)
# Genes are called MAX, Min, top and y, so these count only beside one of the above.
_FILLER_WORDS = (
    r"\d+|[xyzn]|id|name|nr|no|num|number|of|in|by|to|per|is|min|max|mean|avg|major|minor|axis|row"
    "|col|cell|spot|nucleus|nuclear|nuc|cytoplasm|local|global|px|pixel|um|µm|mm|fullres|gene|feat"
    "|feature|rna|mt|mito|ribo|hb|top|orig|raw|log1p|[uµ]m[23]|control|probe|codeword|unassigned|deprecated"
    "|blank|neg|negative|genomic|factor|equivalent|convex|shape|res|nearest|flag|filled|method"
)
_WORD = f"(?:{_FACT_WORDS}|{_FILLER_WORDS})s?"
FACT = (
    f"(?:{_WORD}_)*(?:{_FACT_WORDS})s?(?:_{_WORD})*"
    r"|(?:n_?count|n_?feature|percent|pct|log1p|total_counts|subsets|leiden|louvain|kmeans|qc)_.*"
    r"|.*_(?:snn_res(?:_.*)?|clusters?|annotation|perimeter|eccentricity|circularity|solidity)"
    r"|(?:n|nr|num)_(?:gene|feat|cell|molecule|read|spot).*|total_expr|perc_feats"
    r"|(?:cell|spot|mouse|run)_(?:id|number|no|nr)|(?:min|max|local|global|new|pixel)_[xyz]"
    r"|[xyz]_(?:min|max|local|global)(?:_px)?|mito|ribo|(?:cluster|leiden|louvain)\d+"
)
# Beside counts these are facts. A table that holds little else is a table of them.
DERIVED = (
    r"(?i)(?:x_)?(?:umap|tsne|pca|harmony|spatial)[-_. ]?\d+|pc[_. ]\d+"
    r"|(?:.*[-_. ])?score(?:[_. ].*|\d*)|(?:mean|max|min|median)[_. ].+|.+_(?:raw|high_pass)"
    r"|.+[_.](?:id|label|group|grade|zone|region|domain|niche|layer|batch|flag|index|area|size"
    r"|volume|distance|depth|ratio|fraction|intensity|mean)|dist(?:ance)?[_. ].+"
)


@lru_cache(1 << 16)
def words(name: object) -> str:
    """`CenterX_global_px` as `center_x_global_px`."""
    spaced = re.sub(r"([a-z])([A-Z])", r"\1_\2", str(name))
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


def are_facts(names: pd.Index) -> Bools:
    """Which of a matrix's features describe the spots, such as `area`, and measure no molecule."""
    # pandas would parse these long patterns anew on every call.
    text = pa.array(names.astype("str").fillna(""), pa.large_string())
    spaced = pc.utf8_lower(pc.replace_substring_regex(text, "([a-z])([A-Z])", r"\1_\2"))
    spaced = pc.utf8_trim(pc.replace_substring_regex(spaced, "[^a-z0-9µ]+", "_"), "_")
    # A worm's genes have names such as age-1.
    facts = _match(spaced, FACT) & ~_match(text, r"[a-z]{3}-\d+")
    derived = _match(text, DERIVED) & ~facts
    return facts | (derived if derived.sum() < (~facts).sum() / 2 else False)


def _match(names: pa.Array, pattern: str) -> Bools:
    return np.array(pc.match_substring_regex(names, f"^(?:{pattern})$"), bool)


def field_column(table: pd.DataFrame) -> pd.Series | None:
    """Each row's field of view."""
    found = (i for i, name in enumerate(table.columns) if FIELD.fullmatch(words(name)))
    return next((table.iloc[:, position] for position in found), None)


@lru_cache(1 << 16)
def _squashed(name: object) -> str:
    without_unit = re.sub(r"(?i)[\W_]+([uµμ]m|microns?|px|pixels?)\W*$", "", str(name))
    return re.sub(r"[\W_]", "", without_unit.lower())


def coordinate_columns(
    table: pd.DataFrame, pairs: Iterable[tuple[str, str]] = COORDINATES
) -> tuple[int, int] | None:
    """The positions of x and y. R calls row names X and a fly has a gene y, so neighbours win."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(table.columns):
        positions.setdefault(_squashed(name), []).append(position)
    for pair in pairs:
        x, y = (
            [i for i in positions.get(_squashed(name), []) if _may_be_numbers(table.iloc[:, i])]
            for name in pair
        )
        if x and y:
            return min(product(x, y), key=lambda both: abs(both[1] - both[0] - 1))
    return None


def _may_be_numbers(column: pd.Series) -> bool:
    return bool(share_of_numbers(column) > 0.5)
