// The search over every gene and protein.

import { colourBy } from "./actions.js";
import { findFeature } from "./colouring.js";
import { byId, element, fill, whole } from "./dom.js";
import { state, watch } from "./state.js";

const MOST_MATCHES = 12;
const found = { matches: [], active: 0 };

/** The exact name first, then names that start with the text, then those that hold it. */
function matchesOf(text) {
  const wanted = text.trim().toLowerCase();
  if (!wanted)
    return (state.details?.domains ?? []).flatMap((facts) => facts?.markers.slice(0, 1) ?? []);
  const ranked = state.section.assays.flatMap(({ name: assay, features }) =>
    features
      .map((name) => ({ name, assay, at: name.toLowerCase().indexOf(wanted) }))
      .filter(({ at }) => at >= 0),
  );
  return ranked.sort((a, b) => Math.sign(a.at) - Math.sign(b.at) || a.name.length - b.name.length);
}

function closeMatches() {
  byId("matches").hidden = true;
  byId("search").ariaExpanded = false;
}

function pick({ name, assay }) {
  byId("search").value = "";
  closeMatches();
  colourBy({ kind: "feature", name, assay });
}

function listMatches() {
  const { section } = state;
  const option = (match, number) => {
    const note = findFeature(section, match).isHeld
      ? section.assays.length > 1 && match.assay
      : "not in this file";
    const properties = {
      id: `match-${number}`,
      role: "option",
      "aria-selected": number === found.active,
    };
    return element(
      "li",
      { ...properties, onclick: () => pick(match) },
      match.name,
      note && element("small", {}, note),
    );
  };
  const text = byId("search").value.trim();
  fill(
    byId("matches"),
    !text && element("li", { className: "note" }, "Top markers"),
    found.matches.map(option),
    text &&
      !found.matches.length &&
      element("li", { className: "note" }, "No name holds that text"),
  );
  byId("matches").hidden = !text && !found.matches.length;
  byId("search").ariaExpanded = !byId("matches").hidden;
  byId("search").setAttribute("aria-activedescendant", `match-${found.active}`);
}

function search() {
  Object.assign(found, {
    matches: matchesOf(byId("search").value).slice(0, MOST_MATCHES),
    active: 0,
  });
  listMatches();
}

function onSearchKey(event) {
  const { matches } = found;
  const move = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
  if (event.key === "Escape") closeMatches();
  else if (event.key === "Enter" && !byId("matches").hidden && matches.length)
    pick(matches[found.active]);
  else if (move && matches.length) {
    event.preventDefault();
    found.active = (found.active + move) % matches.length;
    listMatches();
  }
}

export function setUpSearch() {
  Object.assign(byId("search"), {
    oninput: search,
    onclick: search,
    onkeydown: onSearchKey,
    onblur: closeMatches,
  });
  // The box keeps the focus, so that the list is still there when the click lands.
  byId("matches").onmousedown = (event) => event.preventDefault();
  watch(["section"], () => {
    const { assays } = state.section;
    const total = assays.reduce((sum, { features }) => sum + features.length, 0);
    const kinds = new Set(
      assays.map(({ name }) => ({ rna: "genes", protein: "proteins" })[name] ?? "features"),
    );
    byId("finder").hidden = !total;
    byId("search").placeholder = `Search ${whole(total)} ${[...kinds].join(" and ")}`;
  });
}
