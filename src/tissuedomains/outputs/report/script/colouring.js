// From what the user asked to see to a colour for each spot, a legend and a line for the tooltip.

import { brief } from "./dom.js";
import { NONE, overview } from "./state.js";

const TOP_QUANTILE = 0.97;

/** A CSS colour as one pixel of an ImageData. */
export function pixelOf(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
}

const GREY = pixelOf(overview.unlabelled);
const SHADES = Uint32Array.from(overview.ramp, pixelOf);

/** `shareOf` gives a spot's place on the ramp, or NaN where it has none. */
function shaded(length, shareOf) {
  const colours = new Uint32Array(length);
  for (let spot = 0; spot < length; spot++) {
    const share = shareOf(spot);
    colours[spot] =
      share >= 0 ? SHADES[Math.round(Math.min(share, 1) * (SHADES.length - 1))] : GREY;
  }
  return colours;
}

function byCategory(title, codes, entries) {
  const palette = entries.map((entry) => pixelOf(entry.colour));
  const colours = new Uint32Array(codes.length);
  for (let spot = 0; spot < codes.length; spot++) {
    colours[spot] = codes[spot] < palette.length ? palette[codes[spot]] : GREY;
  }
  return { title, colours, entries, valueAt: (spot) => entries[codes[spot]]?.name };
}

function byLevel({ name, unit, note, codes, low, high, steps }) {
  const value = (share) => brief(Number((low + share * (high - low)).toFixed(3)));
  return {
    title: name,
    unit,
    note,
    colours: shaded(codes.length, (spot) => (codes[spot] === NONE ? NaN : codes[spot] / steps)),
    ticks: [0, 0.5, 1].map((share) => [share, value(share)]),
    valueAt: (spot) => (codes[spot] === NONE ? undefined : value(codes[spot] / steps)),
  };
}

/** A few extreme spots lie beyond the scale's top. Negative values were not measured. */
export function byAmount(title, unit, values) {
  const seen = values.filter((value) => value > 0);
  const stride = Math.ceil(seen.length / 20000);
  const sample = seen.filter((_, at) => at % stride === 0).sort();
  const top = Number((sample[Math.floor(TOP_QUANTILE * sample.length)] ?? 1).toPrecision(2));
  return {
    title,
    unit,
    top,
    colours: shaded(values.length, (spot) => values[spot] / top),
    ticks: [
      [0, "0"],
      [0.5, brief(top / 2)],
      [1, `≥ ${brief(top)}`],
    ],
    valueAt: (spot) => (values[spot] >= 0 ? brief(values[spot]) : undefined),
  };
}

export function findFeature(section, { name, assay }) {
  const position = section.assays.findIndex((one) => one.name === assay);
  const found = section.assays[position];
  const number = found?.features.indexOf(name) ?? -1;
  if (number < 0) return null;
  return { position, number, unit: found.unit, isHeld: found.stored?.includes(number) ?? true };
}

/** Null if this section lacks what was asked for. A feature is coloured by `byAmount`. */
export function colouringOf({ kind, name }, section, labelling) {
  if (kind === "domains") return byCategory(overview.title, labelling.labels, labelling.domains);
  if (kind === "confidence") {
    const unit = "0 is a guess, 1 is certain";
    return byLevel({
      name: "Confidence",
      unit,
      codes: labelling.confidence,
      low: 0,
      high: 1,
      steps: 100,
    });
  }
  const layer = section.layers.find((one) => one.name === name);
  if (!layer) return null;
  return layer.entries
    ? { ...byCategory(name, layer.codes, layer.entries), unit: layer.unit }
    : byLevel(layer);
}
