// The key to the map's colours, where they are not the domains'.

import { colourBy } from "./actions.js";
import { byId, element, fill, swatch } from "./dom.js";
import { overview, state, watch } from "./state.js";

function colourBar(ticks) {
  const stops = overview.ramp.filter((_, at) => at % 15 === 0);
  const tick = ([at, text]) =>
    element("span", { style: { left: `${100 * at}%`, translate: `${-100 * at}%` } }, text);
  return [
    element("div", {
      className: "ramp",
      style: { background: `linear-gradient(to right, ${stops})` },
    }),
    element("div", { className: "ticks" }, ticks.map(tick)),
  ];
}

function showLegend() {
  const { title, unit, note, entries, ticks } = state.colouring;
  const isByDomain = state.colourBy.kind === "domains";
  byId("legend").hidden = isByDomain;
  byId("domains").classList.toggle("off-map", !isByDomain);
  if (isByDomain) return;
  const back = `Back to the ${overview.noun}s`;
  const close = {
    className: "close",
    title: back,
    "aria-label": back,
    onclick: () => colourBy({ kind: "domains" }),
  };
  const entry = ({ name, colour }) => element("li", {}, swatch(colour), name);
  fill(
    byId("legend"),
    element("h2", {}, element("span", {}, title), element("button", close, "×")),
    entries ? element("ul", {}, entries.map(entry)) : colourBar(ticks),
    unit && element("small", {}, unit),
    note && element("small", {}, note),
  );
}

export const setUpLegend = () => watch(["colouring"], showLegend);
