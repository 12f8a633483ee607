// What the page shows now. `change` is the only way to alter it.

export const NONE = 255;
export const overview = JSON.parse(document.getElementById("overview").textContent);

export const state = {
  /** Where the data comes from: the file itself, or the server. */
  source: null,
  /** A section's spots, picture, layers and feature names. Edits never change it. */
  section: null,
  /** The present domains, and each spot's label, confidence and mark. */
  labelling: null,
  /** Markers and other findings, by domain. Null while they are on their way. */
  details: null,
  /** The latest of those by the domain's id, which stand in until the new ones come. */
  facts: new Map(),
  /** What the user asked to colour by: `{kind}`, with a `name` for a layer or a feature. */
  colourBy: { kind: "domains" },
  /** That request as colours and a legend. */
  colouring: null,
  /** The id of the chosen domain. */
  chosen: null,
  /** A domain that has a name and no mark yet. */
  draft: null,
  tool: "move",
  brush: 14,
  opacity: 0.85,
  borders: false,
  /** The place that the user is asked to mark, in the spots' coordinates. */
  suggestion: null,
  busy: 0,
};

const watchers = [];

export function watch(names, react) {
  watchers.push({ names, react });
}

export function change(changes) {
  Object.assign(state, changes);
  for (const { names, react } of watchers) if (names.some((name) => name in changes)) react();
}

export const listedDomains = () => [
  ...state.labelling.domains,
  ...(state.draft ? [state.draft] : []),
];
export const chosenDomain = () => listedDomains().find((domain) => domain.id === state.chosen);
export const chosenCode = () =>
  state.labelling.domains.findIndex((domain) => domain.id === state.chosen);
export const domainAt = (spot) => state.labelling.domains[state.labelling.labels[spot]];
export const isPainting = () => state.tool !== "move";
