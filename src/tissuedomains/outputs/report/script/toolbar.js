// The controls over the map, and their keys.

import { colourBy, edit, openSection } from "./actions.js";
import { byId, element, fill, swatch, toast } from "./dom.js";
import { camera } from "./map.js";
import { suggestPlace } from "./painting.js";
import { change, chosenDomain, isPainting, overview, state, watch } from "./state.js";

const ZOOM_STEP = 1.5;

function listColourings() {
  const option = (text, wanted) => {
    const selected = wanted.kind === state.colourBy.kind && wanted.name === state.colourBy.name;
    return element("option", { value: JSON.stringify(wanted), selected }, text);
  };
  const ofLayer = ({ name }) => option(name, { kind: "layer", name });
  const groups = Map.groupBy(state.section.layers, (layer) => layer.group ?? "");
  fill(
    byId("colour-by"),
    option(overview.title, { kind: "domains" }),
    option("Confidence", { kind: "confidence" }),
    state.colourBy.kind === "feature" && option(state.colourBy.name, state.colourBy),
    ...[...groups].map(([label, own]) =>
      label ? element("optgroup", { label }, own.map(ofLayer)) : own.map(ofLayer),
    ),
  );
}

function hint() {
  const domain = chosenDomain();
  const name = domain && element("strong", {}, swatch(domain.colour), domain.name);
  if (state.tool === "eraser") return ["Drag over marks to remove them"];
  if (state.suggestion && !name)
    return [`Which ${overview.noun} is in the ring? Choose it in the list, then paint`];
  if (name)
    return [
      state.tool === "lasso" ? "Draw around tissue that is " : "Paint over tissue that is ",
      name,
    ];
  return [`Choose a ${overview.noun} in the list, or start inside one to spread it`];
}

function showTool() {
  for (const button of document.querySelectorAll("[data-tool]"))
    button.ariaPressed = button.dataset.tool === state.tool;
  byId("map").dataset.mode = state.tool;
  byId("map").style.setProperty("--brush", `${state.brush}px`);
  byId("hint").hidden = !isPainting();
  byId("brush-size").hidden = state.tool === "lasso";
  if (state.labelling) fill(byId("hint-text"), hint());
}

function onShortcut(event) {
  if (
    event.target.matches("input[type=text], input[type=search], select") ||
    document.querySelector("dialog[open]")
  )
    return;
  const key = event.key.toLowerCase();
  const withControl = { z: event.shiftKey ? "redo" : "undo", y: "redo" };
  const plain = {
    "+": "zoom-in",
    "=": "zoom-in",
    "-": "zoom-out",
    0: "fit",
    v: "move",
    b: "brush",
    l: "lasso",
    e: "eraser",
    n: "suggest",
  };
  const id = event.ctrlKey || event.metaKey ? withControl[key] : !event.altKey && plain[key];
  if (id) byId(id)?.click();
  else if (key === "/") byId("search").focus();
  else if (key === "escape")
    change(isPainting() ? { tool: "move", suggestion: null } : { chosen: null });
  else return;
  event.preventDefault();
}

export function setUpToolbar() {
  const clicks = {
    "zoom-in": () => camera.zoom(ZOOM_STEP),
    "zoom-out": () => camera.zoom(1 / ZOOM_STEP),
    fit: () => camera.fit(),
    undo: () => state.labelling.canUndo && edit({ kind: "undo" }),
    redo: () => state.labelling.canRedo && edit({ kind: "redo" }),
    suggest: suggestPlace,
    borders: () => change({ borders: !state.borders }),
  };
  for (const [id, act] of Object.entries(clicks))
    byId(id)?.addEventListener("click", () => state.section && act());
  for (const button of document.querySelectorAll("[data-tool]")) {
    button.onclick = () => change({ tool: button.dataset.tool, suggestion: null });
  }
  byId("section").onchange = ({ target }) => openSection(target.selectedIndex);
  byId("colour-by").onchange = ({ target }) => colourBy(JSON.parse(target.value));
  byId("opacity").oninput = ({ target }) => change({ opacity: target.value / 100 });
  byId("brush-size").oninput = ({ target }) => change({ brush: Number(target.value) });
  addEventListener("keydown", onShortcut);

  watch(["section"], () => {
    byId("section").selectedIndex = state.section.index;
    byId("fading").hidden = !state.section.picture;
    const { missingScan } = state.section;
    if (missingScan) toast(`The scan is no longer at ${missingScan}, so a small copy is shown.`);
  });
  watch(["section", "colourBy"], listColourings);
  watch(["tool", "brush", "chosen", "suggestion"], showTool);
  watch(["borders"], () => (byId("borders").ariaPressed = state.borders));
  watch(["busy"], () => (document.body.ariaBusy = state.busy > 0));
  watch(["labelling"], () => {
    byId("undo").ariaDisabled = !state.labelling.canUndo;
    byId("redo").ariaDisabled = !state.labelling.canRedo;
  });
  showTool();
}
