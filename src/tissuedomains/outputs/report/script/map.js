// Drawing the map. While the view moves, the last raster is shifted rather than made again.

import { Camera } from "./camera.js";
import { pixelOf } from "./colouring.js";
import { byId } from "./dom.js";
import { Raster } from "./raster.js";
import { Backdrop } from "./scan.js";
import { chosenCode, isPainting, NONE, state, watch } from "./state.js";

const MOST_PIXELS = 4e6;
const SETTLE_MILLISECONDS = 120;
const DIMMED = 0.22;

export const canvas = byId("canvas");
export const camera = new Camera(onCameraMove);
/** Strokes on their way to becoming marks: `{tool, places, width, colour}`. */
export const strokes = new Set();
const sharp = new Raster();
const wholeSection = new Raster();
const scene = { look: null, backdrop: null, isMoving: false, isPending: false, timer: 0 };

function onCameraMove() {
  scene.isMoving = true;
  clearTimeout(scene.timer);
  scene.timer = setTimeout(settle, SETTLE_MILLISECONDS);
  redraw();
}

function settle() {
  scene.isMoving = false;
  redraw();
}

export function redraw() {
  if (!scene.isPending) requestAnimationFrame(drawMap);
  scene.isPending = true;
}

export const spotAt = (point) =>
  sharp.section === state.section ? sharp.spotAt(camera.toPlace(point)) : -1;

function currentLook() {
  const { labelling, colouring, section } = state;
  const { labels, marks, domains } = labelling;
  const chosen = chosenCode();
  const isByDomain = state.colourBy.kind === "domains";
  const opacity = section.picture ? state.opacity : 1;
  const [full, faint] = [1, DIMMED].map((share) => Math.round(255 * share * opacity) << 24);
  const dims = isByDomain && chosen >= 0 && !isPainting();
  const colours = new Uint32Array(labels.length);
  for (let spot = 0; spot < labels.length; spot++) {
    colours[spot] =
      (colouring.colours[spot] & 0xffffff) | (dims && labels[spot] !== chosen ? faint : full);
  }
  const ofChosen =
    !isByDomain && chosen >= 0 && labels.map((label) => (label === chosen ? 0 : NONE));
  const showsMarks = labelling.nMarks > 0 && (isByDomain || isPainting());
  const markColours = domains.map(
    (domain) =>
      (pixelOf(domain.colour) & 0xffffff) | (Math.round(255 * Math.max(opacity, 0.5)) << 24),
  );
  return {
    colours,
    outlines: state.borders ? labels : ofChosen,
    // Ink alone is lost on the dark end of a colour bar.
    lining: !isByDomain,
    marks: showsMarks && marks,
    markColours,
  };
}

function prepare(raster, frame, ratio) {
  const isSame =
    raster.section === state.section &&
    Object.keys(frame).every((key) => raster.frame[key] === frame[key]);
  if (!isSame || raster.ratio !== ratio) raster.place(state.section, frame, ratio);
  scene.look ??= currentLook();
  raster.shade(scene.look);
}

function drawSpots(context, frame, ratio) {
  if (!scene.isMoving || sharp.section !== state.section || sharp.look !== scene.look)
    prepare(sharp, frame, ratio);
  const box = sharp.boxIn(frame);
  // Copying whole pixels is far quicker than blending them, and looks the same in motion.
  context.imageSmoothingEnabled = false;
  context.drawImage(sharp.canvas, ...box);
  const [x, y, width, height] = box;
  if (x < 1 && y < 1 && x + width > frame.width - 1 && y + height > frame.height - 1) return;
  prepare(wholeSection, camera.fitFrame, ratio);
  const rest = new Path2D();
  rest.rect(0, 0, frame.width, frame.height);
  rest.rect(...box.map(Math.round));
  context.save();
  context.clip(rest, "evenodd");
  context.drawImage(wholeSection.canvas, ...wholeSection.boxIn(frame));
  context.restore();
}

/** Fill the area that a stroke marks, in the context's present colour. */
export function traceStroke(context, { tool, places, width }) {
  const path = new Path2D();
  for (const place of [places[0], ...places]) path.lineTo(...camera.toScreen(place));
  // A path of no length is not drawn, and a click must still leave a dab.
  path.lineTo(...camera.toScreen(places.at(-1)).map((at) => at + 0.01));
  Object.assign(context, {
    lineWidth: tool === "lasso" ? 2 : width * camera.scale,
    lineCap: "round",
    lineJoin: "round",
  });
  if (tool === "lasso") context.fill(path);
  context.stroke(path);
}

function drawRing(context, [x, y], radius) {
  for (const [strokeStyle, lineWidth] of [
    ["#fff", 6],
    ["#18212b", 2.5],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.stroke();
  }
}

function drawScaleBar(context, { scale, height }) {
  const { microns } = state.section;
  if (!microns) return;
  const most = (130 * microns) / scale;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = power * [5, 2, 1].find((step) => step * power <= most);
  const text = length >= 1000 ? `${length / 1000} mm` : `${Number(length.toPrecision(1))} µm`;
  const width = (length / microns) * scale;
  context.fillStyle = "#ffffffe0";
  context.beginPath();
  context.roundRect(12, height - 44, width + 20, 32, 8);
  context.fill();
  Object.assign(context, {
    fillStyle: "#18212b",
    font: "11px system-ui, sans-serif",
    textAlign: "center",
  });
  context.fillRect(22, height - 22, width, 3);
  context.fillText(text, 22 + width / 2, height - 27);
}

function drawMap() {
  scene.isPending = false;
  if (!state.section) return;
  const { frame } = camera;
  const { scale, left, top, width, height } = frame;
  const ratio = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (width * height)));
  const size = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(ratio, ratio);
  context.save();
  context.transform(scale, 0, 0, scale, left, top);
  context.imageSmoothingQuality = scene.isMoving ? "low" : "medium";
  const corners = [
    [0, 0],
    [width, 0],
    [0, height],
    [width, height],
  ].map((corner) => camera.toPlace(corner));
  scene.backdrop.draw(context, corners, scale * ratio, !scene.isMoving);
  context.restore();
  drawSpots(context, frame, ratio);
  for (const stroke of strokes) {
    Object.assign(context, { strokeStyle: `${stroke.colour}c0`, fillStyle: `${stroke.colour}80` });
    context.save();
    Object.assign(context, { shadowColor: "#000a", shadowBlur: 4 });
    traceStroke(context, stroke);
    context.restore();
  }
  if (state.suggestion)
    drawRing(
      context,
      camera.toScreen(state.suggestion),
      Math.max(3.2 * state.section.radius * scale, 20),
    );
  drawScaleBar(context, frame);
  Object.assign(document.body.dataset, { drawn: performance.now(), scale, moving: scene.isMoving });
}

export function setUpMap() {
  function resize() {
    const margins = getComputedStyle(canvas).getPropertyValue("--margins").split(" ").map(Number);
    camera.resize(canvas.clientWidth, canvas.clientHeight, margins);
  }
  resize();
  new ResizeObserver(resize).observe(canvas);
  watch(["section"], () => {
    scene.backdrop = new Backdrop(state.section, redraw);
    camera.setSection(state.section);
  });
  watch(["labelling", "colouring", "chosen", "tool", "opacity", "borders"], () => {
    scene.look = null;
    redraw();
  });
  watch(["suggestion"], redraw);
}
