// The map under a mouse, fingers or a keyboard.

import { byId, clamp, element, fill, swatch } from "./dom.js";
import { camera, canvas, spotAt } from "./map.js";
import { dropStroke, extendStroke, finishStroke, startStroke } from "./painting.js";
import { change, domainAt, isPainting, NONE, state, watch } from "./state.js";

const CLICK_SLACK = 4;
const BARCODE_DELAY = 60;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const pointers = new Map();
const gesture = { stroke: null, travel: 0, isSpaceDown: false, tipSpot: -1, tipTimer: 0 };

function pointOf({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function hideTip() {
  byId("tip").hidden = true;
  gesture.tipSpot = -1;
}

function fillTip(spot) {
  const { labelling, colouring, section } = state;
  const domain = domainAt(spot);
  const mark = labelling.domains[labelling.marks[spot]];
  const barcode = element("small", {}, "\u00a0");
  const value =
    ["layer", "feature"].includes(state.colourBy.kind) && (colouring.valueAt(spot) ?? "none");
  fill(
    byId("tip"),
    element("strong", {}, domain ? [swatch(domain.colour), domain.name] : "Left out"),
    value && element("div", {}, `${colouring.title}: ${value}`),
    labelling.confidence[spot] !== NONE &&
      element("div", {}, `Confidence ${(labelling.confidence[spot] / 100).toFixed(2)}`),
    mark && element("div", {}, `Marked as ${mark.name}`),
    barcode,
  );
  clearTimeout(gesture.tipTimer);
  gesture.tipTimer = setTimeout(async () => {
    barcode.textContent = await state.source.barcode(section.index, spot).catch(() => "");
  }, BARCODE_DELAY);
}

function showTip([x, y]) {
  const [tip, spot] = [byId("tip"), spotAt([x, y])];
  if (spot < 0) return hideTip();
  if (spot !== gesture.tipSpot) fillTip(spot);
  [gesture.tipSpot, tip.hidden] = [spot, false];
  const beside = (at, size, room) =>
    `${at + 18 + size < room ? at + 18 : Math.max(at - 18 - size, 0)}px`;
  tip.style.translate = `${beside(x, tip.offsetWidth, camera.width)} ${beside(y, tip.offsetHeight, camera.height)}`;
}

function chooseAt(point) {
  const id = domainAt(spotAt(point))?.id ?? null;
  change({ chosen: id === state.chosen ? null : id });
  showTip(point);
}

function abandonStroke() {
  if (gesture.stroke) dropStroke(gesture.stroke);
  gesture.stroke = null;
}

function onPointerDown(event) {
  if (!state.section) return;
  canvas.classList.remove("by-keys");
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, pointOf(event));
  hideTip();
  abandonStroke();
  const isPlain = pointers.size === 1 && event.button === 0 && !gesture.isSpaceDown;
  gesture.travel = isPlain ? 0 : Infinity;
  if (isPlain && isPainting()) gesture.stroke = startStroke(pointOf(event));
}

function onPointerMove(event) {
  const [point, before] = [pointOf(event), pointers.get(event.pointerId)];
  byId("cursor").style.translate = `${point[0]}px ${point[1]}px`;
  if (!before) return state.section && !isPainting() && showTip(point);
  pointers.set(event.pointerId, point);
  if (gesture.stroke) return extendStroke(gesture.stroke, point);
  const [across, down] = [point[0] - before[0], point[1] - before[1]];
  gesture.travel += Math.hypot(across, down);
  if (gesture.travel <= CLICK_SLACK) return;
  const other = [...pointers.values()].find((one) => one !== point);
  if (!other) return camera.pan(across, down);
  const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
  camera.pan(across / 2, down / 2);
  camera.zoom(apart(point) / apart(before), [(point[0] + other[0]) / 2, (point[1] + other[1]) / 2]);
}

function onPointerUp(event) {
  if (!pointers.delete(event.pointerId)) return;
  if (event.type === "pointercancel") abandonStroke();
  else if (gesture.stroke) finishStroke(gesture.stroke);
  else if (gesture.travel <= CLICK_SLACK && !isPainting()) chooseAt(pointOf(event));
  gesture.stroke = null;
}

function onWheel(event) {
  event.preventDefault();
  hideTip();
  // A touchpad's pinch arrives as small steps with the control key.
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
  if (state.section) camera.zoom(Math.exp(-clamp(pixels, -200, 200) / 400), pointOf(event));
}

/** The keyboard moves the tissue under a cross at the window's centre, and Enter clicks there. */
function onMapKey(event) {
  const centre = [camera.width / 2, camera.height / 2];
  if (event.key in ARROWS) {
    camera.pan(...ARROWS[event.key].map((way) => way * (event.shiftKey ? 8 : 48)));
    showTip(centre);
  } else if (event.key === "Enter" && isPainting()) {
    const stroke = startStroke(centre);
    if (stroke)
      finishStroke(
        Object.assign(stroke, { tool: stroke.tool === "lasso" ? "brush" : stroke.tool }),
      );
  } else if (event.key === "Enter") chooseAt(centre);
  else if (event.key === "Escape" && gesture.stroke) {
    abandonStroke();
    pointers.clear();
  } else return;
  event.preventDefault();
  event.stopPropagation();
}

function onSpace(event) {
  if (event.key !== " ") return;
  const pans = isPainting() && canvas.matches(":hover") && !event.target.matches("input");
  gesture.isSpaceDown = pans && event.type === "keydown";
  if (pans) event.preventDefault();
}

export function setUpGestures() {
  Object.assign(canvas, {
    onpointerdown: onPointerDown,
    onpointermove: onPointerMove,
    onpointerup: onPointerUp,
    onpointercancel: onPointerUp,
    onpointerleave: (event) => event.pointerType === "mouse" && hideTip(),
    oncontextmenu: (event) => isPainting() && event.preventDefault(),
    ondblclick: (event) => !isPainting() && camera.zoom(2, pointOf(event)),
    onkeydown: onMapKey,
    onblur: hideTip,
  });
  canvas.addEventListener("wheel", onWheel, { passive: false });
  for (const type of ["keydown", "keyup"]) addEventListener(type, onSpace);
  addEventListener(
    "keyup",
    ({ key }) => /^(Tab|Arrow)/.test(key) && canvas.classList.add("by-keys"),
  );
  watch(["labelling", "colouring", "tool"], hideTip);
}
