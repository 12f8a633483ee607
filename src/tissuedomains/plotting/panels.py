"""Maps side by side, with one legend. Their layout is reckoned in millimetres, and never redone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.legends import Key
from tissuedomains.plotting.page import (
    MARGIN,
    MM_PER_INCH,
    ONE_COLUMN,
    PRINT_DPI,
    TALLEST,
    TWO_COLUMNS,
    Box,
    Page,
    Sheet,
    Targets,
    drawing,
    rows_for,
    set_title,
)
from tissuedomains.plotting.views import Bounds, SpotImage, View

GAP = 2.5
# With this many pixels from spot to spot, nearly every cell has one of its own.
PIXELS_A_SPOT = 3.0
RESOLUTIONS = (PRINT_DPI, 450, 600, 900, 1200)
# Unasked, a figure has at most this many pixels. One that repeats its sections is an overview.
MOST_PIXELS, MOST_IN_AN_OVERVIEW = 60_000_000, 6_000_000
MOST_PANELS = 400
SMALLEST_TITLE = 0.72
# Sections that differ more in size would make the smallest unreadable at one scale.
MOST_UNEQUAL = 3.0
SIZE_OVER_A_PICTURE = 0.8


class MapPage(Page, total=False):
    """The keywords of every map. `td.pl.domains` describes them."""

    columns: int | None
    crop: Bounds | None
    size: float | None
    alpha: float


@dataclass(frozen=True)
class Panel:
    view: View
    title: str
    colours: Pixels
    """RGBA, for each spot of the view."""
    image: bool = False


def tissue_maps(
    panels: Sequence[Panel], key: Key | None, ax: Targets, simulated: bool, **page: Unpack[MapPage]
) -> Figure:
    style, rest = split_keywords(page)
    with drawing(ax, simulated, **rest) as sheet:
        draw_maps(sheet, panels, key, **style)
    return sheet.figure


def split_keywords(page: MapPage) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for the maps, and those for the page."""
    own = MapPage.__optional_keys__ - Page.__optional_keys__
    style = {name: value for name, value in page.items() if name in own}
    return style, {name: value for name, value in page.items() if name not in own}


def draw_maps(
    sheet: Sheet,
    panels: Sequence[Panel],
    key: Key | None = None,
    *,
    columns: int | None = None,
    crop: Bounds | None = None,
    size: float | None = None,
    alpha: float = 1.0,
) -> list[Axes]:
    if not 0 < len(panels) <= MOST_PANELS:
        raise InputError(f"A figure holds 1 to {MOST_PANELS} maps, and this has {len(panels):,}.")
    if not 0 <= alpha <= 1 or not (size is None or 0 < size <= 20):
        raise InputError("alpha must be from 0 to 1, and size above 0 and at most 20.")
    if columns is not None and columns < 1:
        raise InputError(f"columns must be at least 1, not {columns}.")
    frames, one_scale = _frames([panel.view for panel in panels], crop)
    if sheet.borrowed:
        axes, key_box, room = sheet.given(len(panels)), None, math.inf
    else:
        boxes, key_box, room = _lay_out(sheet, panels, frames, key, columns, one_scale)
        axes = [sheet.axes_at(box) for box in boxes]
    for ax, panel, (left, top, right, bottom) in zip(axes, panels, frames, strict=True):
        picture, colours = panel.view.picture if panel.image else None, panel.colours
        if alpha < 1:
            colours = (colours * np.array([1, 1, 1, alpha], np.float32)).astype(np.uint8)
        own_size = size or (SIZE_OVER_A_PICTURE if picture else 1.0)
        ax.add_image(SpotImage(ax, panel.view, colours, own_size, picture))
        ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        ax.set_axis_off()
        if panel.title:
            _fitted_title(sheet, ax, panel.title, room)
        if panel.view.microns and (not one_scale or sheet.borrowed or ax is axes[-1]):
            _scale_bar(ax, panel.view.microns)
    if key:
        key.draw(sheet, axes[0 if key_box else -1], key_box)
    return axes


def _frames(views: Sequence[View], crop: Bounds | None) -> tuple[list[Bounds], bool]:
    """What each panel shows, and whether all have one scale."""
    if crop is not None:
        _check_crop(views, crop)
        return [crop] * len(views), len({view.microns for view in views}) == 1
    bounds = np.array([view.bounds for view in views])
    if all(view is views[0] for view in views) or not all(view.microns for view in views):
        return bounds.tolist(), all(view is views[0] for view in views)
    units = np.array([[view.microns] for view in views])
    sizes = (bounds[:, 2:] - bounds[:, :2]) * units
    if sizes.max() > MOST_UNEQUAL * sizes.max(axis=1).min():
        return bounds.tolist(), False
    middles, halves = (bounds[:, :2] + bounds[:, 2:]) / 2, sizes.max(axis=0) / units / 2
    return np.hstack([middles - halves, middles + halves]).tolist(), True


def _check_crop(views: Sequence[View], crop: Bounds) -> None:
    corners = np.asarray(crop, float)
    is_box = corners.shape == (4,) and np.isfinite(corners).all() and all(corners[:2] < corners[2:])
    if not is_box or not any(
        ((view.places >= corners[:2]) & (view.places <= corners[2:])).all(axis=1).any()
        for view in views
    ):
        whole = ", ".join(f"{edge:.6g}" for edge in views[0].bounds)
        raise InputError(
            f"crop takes the smallest x and y and then the largest, around some spots: not {crop}. "
            f"The whole section is ({whole})."
        )


@dataclass(frozen=True)
class _Plan:
    columns: int
    cell: tuple[float, float]
    """The room for each map."""
    maps: tuple[float, float]
    """For all of them, with their titles and scale bars."""
    key: tuple[float, float]
    is_beside: bool

    @property
    def size(self) -> tuple[float, float]:
        (width, height), (key_width, key_height) = self.maps, self.key
        if self.is_beside:
            return width + (key_width and GAP + key_width), max(height, key_height)
        return max(width, key_width), height + (key_height and GAP + key_height)


def _lay_out(
    sheet: Sheet,
    panels: Sequence[Panel],
    frames: Sequence[Bounds],
    key: Key | None,
    columns: int | None,
    one_scale: bool,
) -> tuple[list[Box], Box | None, float]:
    """Open the page. Returns a box for each map and for the key, and the room for a title."""
    sizes = np.array([(right - left, bottom - top) for left, top, right, bottom in frames])
    spots_along = sizes / [[panel.view.spacing] for panel in panels]
    shape = float(np.median(sizes[:, 0] / sizes[:, 1]))
    is_fine = spots_along.max() * PIXELS_A_SPOT > 0.75 * ONE_COLUMN / MM_PER_INCH * PRINT_DPI
    is_wide = len(panels) > 1 or is_fine or shape > 2.5
    width = sheet.width or (TWO_COLUMNS if is_wide else ONE_COLUMN)
    usual = np.clip(40 * math.sqrt(len(panels)), 180 if is_fine else 110, TALLEST)
    height = sheet.height or (TALLEST if sheet.width else usual)
    above = sheet.line * 1.2 * any(panel.title for panel in panels)
    below = sheet.line * 1.3 * any(panel.view.microns for panel in panels)
    between = 0 if one_scale else below
    spare = 2 * MARGIN + sheet.line * sheet.simulated
    room = (width - 2 * MARGIN, height - spare, (sheet.height or TALLEST) - spare)
    plans = [
        _plan(
            sheet,
            len(panels),
            count,
            shape,
            (above + between, below - between),
            key,
            room,
            is_beside,
        )
        for count in ([min(columns, len(panels))] if columns else range(1, len(panels) + 1))
        for is_beside in (True, False)
    ]
    plan = max(plans, key=lambda plan: plan.cell[0] * (1.3 if plan.is_beside else 1))
    fitted = sizes * np.min(plan.cell / sizes, axis=1, keepdims=True)
    title = sheet.text_width(panel.title for panel in panels) if len(panels) == 1 else 0
    page_size = (max(plan.size[0], min(title, room[0])) + 2 * MARGIN, plan.size[1] + 2 * MARGIN)
    needed = PIXELS_A_SPOT * MM_PER_INCH * np.max(spots_along / np.maximum(fitted, 1e-9))
    repeats = len({id(panel.view) for panel in panels}) < len(panels)
    most = (MOST_IN_AN_OVERVIEW if repeats else MOST_PIXELS) / (width * page_size[1])
    page = sheet.open(*page_size, _resolution(needed, MM_PER_INCH * math.sqrt(abs(most))))
    return *_boxes(plan, page, fitted, above, between), max(
        plan.cell[0] + GAP / 2, title and room[0]
    )


def _plan(
    sheet: Sheet,
    count: int,
    columns: int,
    shape: float,
    text: tuple[float, float],
    key: Key | None,
    room: tuple[float, float, float],
    is_beside: bool,
) -> _Plan:
    """The largest maps of this shape that fit in this many columns.

    `text` is the height that each row needs for it, and that the last needs on top of that.
    `room` is the width, the height for the maps, and that for all.
    """
    rows = rows_for(count, columns)

    def with_key(key_size: tuple[float, float]) -> _Plan:
        across = room[0] - (key_size[0] and GAP + key_size[0]) * is_beside
        down = min(room[1], room[2] - (key_size[1] and GAP + key_size[1]) * (not is_beside))
        side = min(
            (across + GAP) / columns - GAP, ((down - text[1] + GAP) / rows - GAP - text[0]) * shape
        )
        maps = (columns * (side + GAP) - GAP, rows * (side / shape + text[0] + GAP) - GAP + text[1])
        return _Plan(columns, (side, side / shape), maps, key_size, is_beside)

    plan = with_key((0, 0))
    if key is None:
        return plan
    if not is_beside:
        return with_key(key.size(sheet, width=room[0]))
    plan = with_key(key.size(sheet, height=plan.maps[1]))
    # A key that is much taller than the maps goes below them.
    return plan if plan.key[1] <= min(1.2 * plan.maps[1], room[1]) else replace(plan, cell=(0, 0))


def _boxes(
    plan: _Plan, page: Box, sizes: np.ndarray, above: float, below: float
) -> tuple[list[Box], Box | None]:
    """The plan, in the middle of the page."""
    (width, height), (across, down) = plan.size, plan.cell
    left, top = page.left + (page.width - width) / 2, page.top + (page.height - height) / 2
    if plan.is_beside:
        key = Box(left + plan.maps[0] + GAP, top + (height - plan.key[1]) / 2, *plan.key)
        top += (height - plan.maps[1]) / 2
    else:
        key = Box(left + (width - plan.key[0]) / 2, top + plan.maps[1] + GAP, *plan.key)
        left += (width - plan.maps[0]) / 2
    boxes = []
    for number, (own_width, own_height) in enumerate(sizes):
        row, column = divmod(number, plan.columns)
        x = left + column * (across + GAP) + (across - own_width) / 2
        y = top + row * (down + above + below + GAP) + above
        boxes.append(Box(x, y, own_width, own_height))
    return boxes, key if key.width else None


def _resolution(needed: float, most: float) -> float:
    """The first usual one that shows every cell, or else the last that is allowed."""
    fitting = [dpi for dpi in RESOLUTIONS if dpi <= most]
    return next((dpi for dpi in fitting if dpi >= needed), max(fitting, default=PRINT_DPI))


def _fitted_title(sheet: Sheet, ax: Axes, text: str, room: float) -> None:
    """A long one gets smaller, then takes two lines, and at last loses its middle."""
    share = room / max(sheet.text_width([text]), 1e-9)
    if share < SMALLEST_TITLE:
        half, fits = rows_for(len(text), 2), max(int(len(text) * share / SMALLEST_TITLE) - 1, 2)
        text = (
            f"{text[:half]}\n{text[half:]}"
            if half <= fits
            else f"{text[: fits - 1]}…\n{text[-fits:]}"
        )
    set_title(ax, text)
    ax.title.set(fontsize=sheet.font_size * np.clip(share, SMALLEST_TITLE, 1), linespacing=1)


def _scale_bar(ax: Axes, microns_per_unit: float) -> None:
    left, right = ax.get_xlim()
    most = (right - left) * microns_per_unit / 4.5
    power = 10 ** math.floor(math.log10(most))
    length = power * max(step for step in (1, 2, 5) if step * power <= most * 1.0001)
    end = left + length / microns_per_unit
    under = offset_copy(ax.get_xaxis_transform(), ax.get_figure(root=True), y=-6, units="points")
    style = {"color": "black", "transform": under, "clip_on": False}
    ax.add_artist(Line2D([left, end], [0, 0], linewidth=1.5, solid_capstyle="butt", **style))  # type: ignore[arg-type]
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    ax.annotate(
        text, (end, 0), (2, 0), under, "offset points", va="center_baseline", annotation_clip=False
    )
