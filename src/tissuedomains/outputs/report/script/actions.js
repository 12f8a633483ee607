// What the user can ask for. Requests run one after another, so edits keep their order.

import { byAmount, colouringOf, findFeature } from "./colouring.js";
import { toast } from "./dom.js";
import { change, listedDomains, overview, state } from "./state.js";

const DOMAINS = { kind: "domains" };
const DETAILS_DELAY = overview.live ? 250 : 0;
let queue = Promise.resolve();
let detailsTimer;
/** The server's renames so far. A stroke may have begun under a name that has since changed. */
export const renames = [];

/** Resolves to whether the work succeeded. A failure is shown to the user. */
export function inTurn(work) {
  change({ busy: state.busy + 1 });
  queue = queue
    .then(work)
    .then(
      () => true,
      (error) => {
        toast(error.message, true);
        return false;
      },
    )
    .finally(() => change({ busy: state.busy - 1 }));
  return queue;
}

async function coloured(colourBy, section, labelling) {
  let colouring = null;
  let reason = `${section.name} has no ${colourBy.name}.`;
  if (colourBy.kind !== "feature") colouring = colouringOf(colourBy, section, labelling);
  else {
    const found = findFeature(section, colourBy);
    if (found?.isHeld) {
      const values = await state.source.feature(section.index, found.position, found.number);
      colouring = byAmount(colourBy.name, found.unit, values);
    } else if (found)
      reason = `${colourBy.name} did not fit in this file. Open the result with tissuedomains view.`;
  }
  if (colouring) return { colourBy, colouring };
  toast(reason);
  return coloured(DOMAINS, section, labelling);
}

async function show(section, labelling) {
  const isSame = section === state.section && ["feature", "layer"].includes(state.colourBy.kind);
  const colours = isSame ? {} : await coloured(state.colourBy, section, labelling);
  const has = (id) => labelling.domains.some((domain) => domain.id === id);
  const draft = state.draft && !has(state.draft.id) ? state.draft : null;
  const chosen = has(state.chosen) || draft?.id === state.chosen ? state.chosen : null;
  change({
    ...(section !== state.section && { section, facts: new Map() }),
    labelling,
    details: null,
    draft,
    chosen,
    ...colours,
  });
  clearTimeout(detailsTimer);
  detailsTimer = setTimeout(async () => {
    const details = await state.source
      .details(section.index)
      .catch((error) => toast(error.message, true));
    if (!details || labelling !== state.labelling) return;
    change({
      details,
      facts: new Map(labelling.domains.map(({ id }, code) => [id, details.domains[code]])),
    });
  }, DETAILS_DELAY);
}

export function openSection(index) {
  return inTurn(async () => {
    const [section, labelling] = await Promise.all([
      state.source.section(index),
      state.source.labelling(index),
    ]);
    change({ suggestion: null });
    await show({ ...section, ...overview.sections[index], index }, labelling);
  });
}

export const refresh = () =>
  inTurn(async () => show(state.section, await state.source.labelling(state.section.index)));
export const colourBy = (wanted) =>
  inTurn(async () => change(await coloured(wanted, state.section, state.labelling)));

async function applyStep(step, section) {
  const labelling = await state.source.edit({ ...step, section });
  // On the server a domain's id is its name.
  if (overview.live && step.kind === "rename") {
    renames.push(step);
    if (step.domain === state.chosen) state.chosen = step.name;
    if (!state.facts.has(step.name)) state.facts.set(step.name, state.facts.get(step.domain));
  }
  // A chosen domain would dim the very change that the user asked to see.
  if (["split", "count"].includes(step.kind)) state.chosen = null;
  await show(state.section, labelling);
}

/** `since` is the number of renames that had happened when the step's domain was chosen. */
export function edit(step, since = renames.length) {
  const { index } = state.section;
  const follow = (id, { domain, name }) => (id === domain ? name : id);
  return inTurn(() => {
    const domain = renames.slice(since).reduce(follow, step.domain);
    return index === state.section.index && applyStep({ ...step, domain }, index);
  });
}

let wantedCount = null;

/** Dragging the slider asks for many counts, of which only the latest matters. */
export function setCount(count) {
  const isWaiting = wantedCount !== null;
  wantedCount = count;
  if (isWaiting) return;
  inTurn(() => {
    const step = { kind: "count", count: wantedCount };
    wantedCount = null;
    return applyStep(step, state.section.index);
  });
}

export function rename(domain, text) {
  const name = text.trim();
  if (!name || name === domain.name) return change({ chosen: state.chosen });
  if (domain === state.draft) return startDomain(name);
  if (!overview.live && listedDomains().some((other) => other.name === name)) {
    toast(`${overview.title} with one name will merge when you apply the names.`);
  }
  return edit({ kind: "rename", domain: domain.id, name });
}

/** Choose a name to paint with. It becomes a domain at the first stroke. */
export function startDomain(name) {
  const { domains, nextColour } = state.labelling;
  const known =
    domains.find((domain) => domain.name === name) ?? domains.find((domain) => domain.id === name);
  const draft = known ? null : { id: name, name, colour: nextColour };
  change({ draft, chosen: (known ?? draft).id, tool: state.tool === "lasso" ? "lasso" : "brush" });
}
