// Strokes of the brush, the lasso and the eraser, and the marks that they make.

import { edit, inTurn, openSection, renames } from "./actions.js";
import { toast } from "./dom.js";
import { camera, redraw, spotAt, strokes, traceStroke } from "./map.js";
import { change, chosenDomain, domainAt, NONE, overview, state } from "./state.js";

// A suggested place is shown with at least this many spots across the window.
const SPOTS_AROUND = 90;

/** With no domain chosen, a stroke spreads the one that it starts in. Null if it starts in none. */
export function startStroke(point) {
  const { tool } = state;
  const domain =
    tool === "eraser"
      ? { id: null, colour: "#ffffff" }
      : (chosenDomain() ?? domainAt(spotAt(point)));
  if (!domain) {
    toast(`Choose a ${overview.noun} in the list, or start the stroke inside one.`);
    return null;
  }
  const stroke = {
    tool,
    domain: domain.id,
    since: renames.length,
    colour: domain.colour,
    places: [],
    width: (2 * state.brush) / camera.scale,
  };
  strokes.add(stroke);
  extendStroke(stroke, point);
  return stroke;
}

export function extendStroke(stroke, point) {
  stroke.places.push(camera.toPlace(point));
  redraw();
}

export function dropStroke(stroke) {
  strokes.delete(stroke);
  redraw();
}

function spotsUnder(stroke) {
  const { scale, left, top } = camera.frame;
  const [width, height] = [camera.width, camera.height].map(Math.ceil);
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  traceStroke(context, stroke);
  const { data } = context.getImageData(0, 0, width, height);
  const { places } = state.section;
  const { labels, marks } = state.labelling;
  // A brush thinner than a spot still marks the spots that it crosses.
  const found = new Set(
    stroke.tool === "lasso" ? [] : stroke.places.map((place) => spotAt(camera.toScreen(place))),
  );
  for (let spot = 0; spot < labels.length; spot++) {
    const x = places[2 * spot] * scale + left;
    const y = places[2 * spot + 1] * scale + top;
    if (
      x >= 0 &&
      y >= 0 &&
      x < width &&
      y < height &&
      data[4 * ((y | 0) * width + (x | 0)) + 3] > 127
    )
      found.add(spot);
  }
  return [...found].filter(
    (spot) => spot >= 0 && (stroke.tool === "eraser" ? marks : labels)[spot] !== NONE,
  );
}

export async function finishStroke(stroke) {
  const spots = spotsUnder(stroke);
  if (spots.length) {
    change({ suggestion: null });
    await edit({ kind: "mark", domain: stroke.domain, spots }, stroke.since);
  }
  dropStroke(stroke);
}

const tour = { labelling: null, next: 0 };

/** Go to the next of the places where a mark would help most. */
export async function suggestPlace() {
  let places = [];
  await inTurn(async () => (places = await state.source.suggestions(state.section.index)));
  if (!places.length) return;
  if (tour.labelling !== state.labelling) tour.next = 0;
  const { section, spot } = places[tour.next++ % places.length];
  if (section !== state.section.index) await openSection(section);
  tour.labelling = state.labelling;
  const place = [...state.section.places.subarray(2 * spot, 2 * spot + 2)];
  const near = Math.min(camera.width, camera.height) / (2 * SPOTS_AROUND * state.section.radius);
  const [x, y] = camera.toScreen(place);
  // The controls lie along the window's edges.
  const isClear =
    Math.max(Math.abs(x / camera.width - 0.5), Math.abs(y / camera.height - 0.5)) < 0.25;
  if (!isClear || near > camera.scale) camera.moveTo(...place, Math.max(near, camera.scale));
  change({ suggestion: place, tool: "brush", chosen: null });
}
