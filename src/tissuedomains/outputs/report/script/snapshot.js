// The view as a PNG, with its legend, made by the page alone.

import { canvas } from "./map.js";
import { overview, state } from "./state.js";

const LINE = 20;
const PAD = 16;
const BAR = 160;

function legendLines() {
  const { entries, title } = state.colouring;
  const isListed = (_, code) =>
    state.colourBy.kind !== "domains" || state.labelling.labels.includes(code);
  const listed = (entries ?? []).filter(isListed);
  return { title: title + (overview.simulated ? " (simulated)" : ""), listed };
}

function drawColourBar(context, { ticks, unit }) {
  context.fillText(unit ?? "", 0, LINE);
  const top = 2 * LINE;
  overview.ramp.forEach((colour, at) => {
    context.fillStyle = colour;
    context.fillRect(0, top + BAR * (1 - (at + 1) / overview.ramp.length), 14, 1.5);
  });
  context.fillStyle = "#18212b";
  for (const [at, text] of ticks) context.fillText(text, 20, top + BAR * (1 - at));
}

export function snapshot() {
  const ratio = canvas.width / canvas.clientWidth;
  const { title, listed } = legendLines();
  const font = "13px system-ui, sans-serif";
  const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font });
  const texts = [title, state.colouring.unit ?? "", ...listed.map(({ name }) => name)];
  const width = Math.max(...texts.map((text) => ruler.measureText(text).width)) + 20 + 2 * PAD;
  const height = Math.max(canvas.height, (2 * PAD + LINE * (listed.length + 1)) * ratio);
  const picture = new OffscreenCanvas(Math.ceil(canvas.width + width * ratio), Math.ceil(height));
  const context = picture.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, picture.width, picture.height);
  context.drawImage(canvas, 0, 0);
  context.setTransform(ratio, 0, 0, ratio, canvas.width + PAD * ratio, (PAD + LINE / 2) * ratio);
  Object.assign(context, { fillStyle: "#18212b", font: `600 ${font}`, textBaseline: "middle" });
  context.fillText(title, 0, 0);
  context.font = font;
  if (state.colouring.ticks) drawColourBar(context, state.colouring);
  listed.forEach(({ name, colour }, number) => {
    context.fillStyle = colour;
    context.fillRect(0, LINE * (number + 1) - 6, 12, 12);
    context.fillStyle = "#18212b";
    context.fillText(name, 20, LINE * (number + 1));
  });
  return picture.convertToBlob();
}
