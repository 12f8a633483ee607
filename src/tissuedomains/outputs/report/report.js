"use strict";
const { views, ramp } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const canvas = byId("canvas");
const layer = document.createElement("canvas");
const UNLABELLED = 255;
const GREY = pixel([200, 200, 200]);
const state = { view: null, chosen: null, marker: null, camera: null, colours: null, pending: false };

function pixel([red, green, blue], alpha = 255) {
  return (alpha << 24 | blue << 16 | green << 8 | red) >>> 0;
}

function channels(colour) {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

function unpack(text, Type = Uint8Array) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Type(bytes.buffer);
}

// Users' text only ever enters the page through this.
function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.append(text);
  return child;
}

const level = () => state.view.levels[byId("count").value];
const domainOf = (spot) => level().groups[state.leaves[spot]];

function openSection() {
  const view = state.view = views[byId("section").selectedIndex];
  state.places = Float64Array.from(unpack(view.places, Uint16Array), (v, i) => v * view.unit + view.origin[i % 2]);
  state.leaves = unpack(view.leaves);
  state.confidence = unpack(view.confidence);
  state.annotation = view.annotation && unpack(view.annotation.codes, Uint16Array);
  state.picture = view.picture && Object.assign(new Image(), { onload: redraw, src: view.picture.source });
  state.marker = null;
  byId("mode").value = "domain";
  byId("mode").options[2].disabled = !view.annotation;
  byId("count").max = view.levels.length - 1;
  byId("count").value = view.levels.findIndex((one) => one.fitted);
  fit();
  choose(null);
}

function fit() {
  const { places, view } = state;
  const high = [...view.origin];
  places.forEach((value, i) => { high[i % 2] = Math.max(high[i % 2], value); });
  const [width, height] = high.map((value, axis) => value - view.origin[axis] + 3 * view.pitch);
  const zoom = 0.95 * Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  const [x, y] = high.map((value, axis) => (value + view.origin[axis]) / 2);
  state.camera = { zoom, x: canvas.clientWidth / 2 - x * zoom, y: canvas.clientHeight / 2 - y * zoom };
  redraw();
}

function choose(domain) {
  state.chosen = domain;
  listDomains();
  listMarkers();
  recolour();
}

function listDomains() {
  const { domains, fitted } = level();
  byId("count-shown").value = domains.length + (fitted ? " (as found)" : "");
  byId("legend").replaceChildren();
  domains.forEach((domain, code) => {
    const button = add(byId("legend"), "button");
    add(button, "i").style.background = domain.colour;
    button.append(`${domain.name} (${domain.spots.toLocaleString("en")} spots)`);
    button.classList.toggle("chosen", code === state.chosen);
    button.onclick = () => {
      byId("mode").value = "domain";
      choose(code === state.chosen ? null : code);
    };
  });
}

function listMarkers() {
  const panel = byId("markers");
  panel.replaceChildren();
  if (state.chosen === null) return add(panel, "p", "Click one, here or on the map, for its markers.");
  const { name, markers } = level().domains[state.chosen];
  add(panel, "h3", markers.length ? `Markers of ${name}` : `${name} has no markers`);
  if (!markers.length) return;
  const table = add(panel, "table");
  const head = add(table, "tr");
  for (const title of ["Marker", "log2 fold", "Inside", "Outside"]) add(head, "th", title);
  for (const marker of markers) {
    const row = add(table, "tr");
    const stored = state.view.expression[`${marker.assay}:${marker.name}`];
    const button = add(add(row, "td"), "button", marker.name);
    button.disabled = !stored;
    button.onclick = () => {
      state.marker = { name: marker.name, top: stored.top, values: unpack(stored.values) };
      byId("mode").value = "marker";
      recolour();
    };
    add(row, "td", marker.fold.toFixed(2));
    for (const share of [marker.inside, marker.outside]) add(row, "td", `${Math.round(100 * share)}%`);
  }
}

function recolour() {
  const { view, marker, chosen } = state;
  const shades = ramp.map((colour) => pixel(colour));
  const own = level().domains.map((one, code) => pixel(channels(one.colour), chosen === null || chosen === code ? 255 : 60));
  const ofLeaf = level().groups.map((code) => own[code]);
  const annotated = [GREY, ...(view.annotation?.colours ?? []).map((one) => pixel(channels(one)))];
  const ifLabelled = (colour) => (spot) => state.leaves[spot] === UNLABELLED ? GREY : colour(spot);
  const [colourOf, caption] = {
    domain: [ifLabelled((spot) => ofLeaf[state.leaves[spot]]), ""],
    confidence: [ifLabelled((spot) => shades[Math.round(2.55 * state.confidence[spot])]), "Confidence: purple 0, yellow 1"],
    annotation: [(spot) => annotated[state.annotation[spot]], "Annotation: see its legend below"],
    marker: [ifLabelled((spot) => shades[marker.values[spot]]), marker && `${marker.name}: purple 0, yellow ${marker.top.toFixed(1)}`],
  }[byId("mode").value];
  byId("mode").options[3].disabled = !marker;
  byId("caption").textContent = caption;
  state.colours = Uint32Array.from(state.leaves, (_, spot) => colourOf(spot));
  redraw();
}

function redraw() {
  if (!state.pending) requestAnimationFrame(draw);
  state.pending = true;
}

function draw() {
  state.pending = false;
  const ratio = Math.min(devicePixelRatio, 2);
  const { zoom, x, y } = state.camera;
  canvas.width = layer.width = Math.round(canvas.clientWidth * ratio);
  canvas.height = layer.height = Math.round(canvas.clientHeight * ratio);
  const context = canvas.getContext("2d");
  if (state.picture?.complete) {
    context.setTransform(zoom * ratio, 0, 0, zoom * ratio, x * ratio, y * ratio);
    context.transform(...state.view.picture.matrix);
    context.drawImage(state.picture, -0.5, -0.5);
    context.resetTransform();
  }
  layer.getContext("2d").putImageData(paintSpots(zoom * ratio, x * ratio, y * ratio), 0, 0);
  context.globalAlpha = byId("fade").value / 100;
  context.drawImage(layer, 0, 0);
  drawScale(zoom);
  document.body.dataset.drawn = performance.now();
}

// Writing pixels directly stays smooth at numbers of spots where canvas paths do not.
function paintSpots(zoom, left, top) {
  const { width, height } = layer;
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const radius = Math.max(0.48 * state.view.pitch * zoom, 1);
  const { places, colours } = state;
  for (let spot = 0; spot < colours.length; spot++) {
    const x = places[2 * spot] * zoom + left;
    const y = places[2 * spot + 1] * zoom + top;
    if (x < -radius || x > width + radius) continue;
    const lastRow = Math.min(y + radius, height - 1);
    for (let row = Math.max(Math.ceil(y - radius), 0); row <= lastRow; row++) {
      const half = Math.sqrt(Math.max(radius * radius - (row - y) ** 2, 0));
      const lastColumn = Math.min(x + half, width - 1);
      for (let column = Math.max(Math.ceil(x - half), 0); column <= lastColumn; column++) {
        pixels[row * width + column] = colours[spot];
      }
    }
  }
  return image;
}

function drawScale(zoom) {
  const { microns } = state.view;
  const length = microns && 10 ** Math.floor(Math.log10(300 * microns / zoom));
  byId("scale").textContent = !microns ? "" : length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
  byId("scale").style.width = `${length / microns * zoom}px`;
}

function spotAt(event) {
  const { camera, places, view } = state;
  const x = (event.offsetX - camera.x) / camera.zoom;
  const y = (event.offsetY - camera.y) / camera.zoom;
  let nearest = null;
  let least = Math.max(0.7 * view.pitch, 4 / camera.zoom) ** 2;
  for (let spot = 0; spot < places.length / 2; spot++) {
    const distance = (places[2 * spot] - x) ** 2 + (places[2 * spot + 1] - y) ** 2;
    if (distance < least) [nearest, least] = [spot, distance];
  }
  return nearest;
}

function describe(event) {
  const spot = spotAt(event);
  const tip = byId("tip");
  tip.hidden = spot === null;
  if (tip.hidden) return;
  const { view, marker } = state;
  const domain = level().domains[domainOf(spot)];
  tip.textContent = [
    view.barcodes[spot],
    domain ? `${byId("mode").options[0].text} ${domain.name}` : "left out",
    domain && level().fitted && `confidence ${(state.confidence[spot] / 100).toFixed(2)}`,
    state.annotation?.[spot] && `annotation ${view.annotation.names[state.annotation[spot] - 1]}`,
    marker && `${marker.name} ${(marker.values[spot] / 255 * marker.top).toFixed(1)}`,
  ].filter(Boolean).join("\n");
  tip.style.left = `${Math.min(event.offsetX + 14, canvas.clientWidth - tip.offsetWidth)}px`;
  tip.style.top = `${Math.min(event.offsetY + 14, canvas.clientHeight - tip.offsetHeight)}px`;
}

let drag = null;
canvas.onpointerdown = (event) => {
  drag = { x: event.clientX, y: event.clientY, from: { ...state.camera }, moved: false };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!drag) return describe(event);
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  drag.moved ||= Math.hypot(dx, dy) > 3;
  Object.assign(state.camera, { x: drag.from.x + dx, y: drag.from.y + dy });
  byId("tip").hidden = true;
  redraw();
};
canvas.onpointerup = (event) => {
  if (drag && !drag.moved) choose(domainOf(spotAt(event)) ?? null);
  drag = null;
};
canvas.onpointercancel = () => { drag = null; };
canvas.onpointerleave = () => { byId("tip").hidden = true; };
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const { camera } = state;
  const factor = Math.exp(-Math.max(-200, Math.min(event.deltaY, 200)) / 400);
  camera.zoom *= factor;
  camera.x = event.offsetX + (camera.x - event.offsetX) * factor;
  camera.y = event.offsetY + (camera.y - event.offsetY) * factor;
  redraw();
}, { passive: false });

byId("section").onchange = openSection;
byId("mode").onchange = recolour;
byId("fade").oninput = redraw;
byId("count").oninput = () => choose(null);
byId("reset").onclick = window.onresize = fit;
openSection();
