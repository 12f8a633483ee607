// What is known of the chosen domain, and what can be done to it.

import { colourBy, edit, rename } from "./actions.js";
import { brief, counted, element, percent } from "./dom.js";
import { change, isPainting, overview, state } from "./state.js";

/** A button that colours the map by a feature or a layer, and back again. */
function showButton(text, wanted, properties = {}) {
  const isShown = wanted.kind === state.colourBy.kind && wanted.name === state.colourBy.name;
  const onclick = () => colourBy(isShown ? { kind: "domains" } : wanted);
  const own = {
    className: "chip",
    "aria-pressed": isShown,
    "data-key": `${wanted.kind}:${wanted.name}`,
    onclick,
  };
  return element("button", { ...own, ...properties }, text);
}

function markerChip({ name, assay, fold, inside, outside }) {
  const title = `log₂ fold change ${brief(fold)}. In ${percent(inside)} of spots here, and ${percent(outside)} elsewhere.`;
  return showButton(name, { kind: "feature", name, assay }, { title });
}

function findingList({ title, entries }) {
  const row = ({ name, text, share, layer, note }) =>
    element(
      "li",
      { style: { "--share": share ?? 0 } },
      layer
        ? showButton(name, { kind: "layer", name: layer }, { className: "link" })
        : element("span", {}, name),
      element("span", { className: "value" }, text),
      note && element("small", {}, note),
    );
  return [element("h3", {}, title), element("ul", { className: "finding" }, entries.map(row))];
}

function nameField(domain) {
  const input = element("input", {
    type: "text",
    value: domain.name,
    maxLength: 100,
    spellcheck: false,
    "data-key": "name",
    onfocus: () => input.select(),
    onblur: () => input.isConnected && commit(),
    onkeydown({ key, isComposing }) {
      if (key === "Enter" && !isComposing) commit();
      if (key === "Escape") input.value = domain.name;
    },
  });
  let sent = domain.name;
  function commit() {
    if (input.value !== sent) rename(domain, input.value);
    sent = input.value;
  }
  return element("label", { className: "name" }, "Name", input);
}

function changeButtons(domain, hasSpots) {
  const others = state.labelling.domains.filter((other) => other !== domain);
  const button = (text, onclick) => element("button", { "data-key": text, onclick }, text);
  const merge = element(
    "select",
    {
      "aria-label": "Merge into",
      "data-key": "merge",
      onchange: () => rename(domain, merge.value),
    },
    element("option", { value: "", hidden: true }, "Merge…"),
    others.map(({ name }) => element("option", { value: name }, name)),
  );
  return element(
    "div",
    { className: "changes" },
    button("Paint", () => change({ tool: "brush" })),
    overview.live &&
      hasSpots &&
      button("Split in two", () => edit({ kind: "split", domain: domain.id })),
    hasSpots && others.length > 0 && merge,
  );
}

/** A domain that has only a number is offered the name of its best signature. */
function proposal(domain, facts) {
  const best = facts.findings.flatMap(({ entries }) => entries).find(({ isName }) => isName);
  const isFree = best && !state.labelling.domains.some(({ name }) => name === best.name);
  if (!isFree || !/^\d+$/.test(domain.name)) return [];
  const onclick = () => rename(domain, best.name);
  return [
    element("button", { className: "link", onclick }, `Name it ${best.name}, its best signature`),
  ];
}

export function domainCard(domain, code, spots) {
  const facts = state.facts.get(domain.id);
  const card = element(
    "div",
    { className: "card" },
    nameField(domain),
    changeButtons(domain, spots > 0),
  );
  if (!facts) {
    const isNew = code >= state.labelling.count;
    const waiting = isNew ? "Paint a stroke on tissue of this kind." : "None in this section.";
    card.append(element("p", { className: "quiet" }, spots ? "Describing it…" : waiting));
    return card;
  }
  const numbers = [
    counted(spots, overview.spot),
    facts.area,
    `confidence ${facts.confidence.toFixed(2)}`,
  ];
  card.append(
    element("p", { className: "quiet" }, numbers.filter(Boolean).join(" · ")),
    ...proposal(domain, facts),
    ...facts.doubts.map((doubt) =>
      element("p", { className: "doubt" }, `Check this one: ${doubt}.`),
    ),
    ...(facts.markers.length
      ? [
          element("h3", {}, "Markers"),
          element("div", { className: "chips" }, facts.markers.map(markerChip)),
        ]
      : []),
    // While painting, the other domains must stay within reach.
    ...(isPainting() ? [] : facts.findings.flatMap(findingList)),
  );
  return card;
}
