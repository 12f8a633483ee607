// The tables behind the map. They follow the count, the names and the edits.

import { brief, byId, counted, element, fill, percent, swatch, whole } from "./dom.js";
import { sizesHere } from "./panel.js";
import { overview, state, watch } from "./state.js";

/** `columns` are pairs of a heading and a function of the row. Those that no row has are left out. */
function table(id, title, rows, columns) {
  const used = columns.filter(([, cell]) => rows.some((row) => cell(row)));
  const head = element(
    "tr",
    {},
    used.map(([heading]) => element("th", { scope: "col" }, heading)),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      used.map(([, cell]) => element("td", {}, cell(row) || "–")),
    ),
  );
  const sheet = element("table", { id }, element("thead", {}, head), element("tbody", {}, body));
  return used.length > 1
    ? [element("h3", {}, title), element("div", { className: "scroll", tabIndex: 0 }, sheet)]
    : [];
}

const labelOf = ({ colour, name }) => element("span", { className: "label" }, swatch(colour), name);

function domainTables() {
  const sizes = sizesHere();
  const { domains } = state.labelling;
  const rows = state.details.domains.flatMap((facts, code) =>
    facts ? [{ ...domains[code], ...facts, spots: sizes[code] }] : [],
  );
  const first = [overview.title.slice(0, -1), labelOf];
  const optional = (name, format) => (row) => name in row && format(row[name]);
  const finding = (title) => (row) =>
    row.findings
      .find((one) => one.title === title)
      ?.entries.map(({ name, text }) => element("div", {}, `${name}: ${text}`));
  const titles = new Set(rows.flatMap((row) => row.findings.map(({ title }) => title)));
  return [
    table("domain-table", overview.title, rows, [
      first,
      ["Size", (row) => counted(row.spots, overview.spot)],
      ["Area", (row) => row.area],
      ["Top markers", (row) => row.markers.map(({ name }) => name).join(", ")],
    ]),
    table("finding-table", "What they hold", rows, [
      first,
      ...[...titles].map((title) => [title, finding(title)]),
    ]),
    table("quality-table", "Quality checks", rows, [
      first,
      ["Median counts", optional("counts", whole)],
      ["Median features", optional("features", whole)],
      ["Mitochondrial", optional("mitochondrial", percent)],
      ["Confidence", (row) => row.confidence.toFixed(2)],
      ["Check", (row) => row.doubts.join("; ")],
    ]),
  ].flat();
}

function shareTable() {
  const { domains, sizes, sections, count } = state.labelling;
  const share = (code) => (at) =>
    `${((100 * sizes[at][code]) / sizes[at].reduce((sum, size) => sum + size)).toFixed(1)}%`;
  return table(
    "shares",
    "Shares of each sample",
    [...sections.keys()],
    [
      ["Sample", (at) => overview.sections[sections[at]].name],
      ...domains.slice(0, count).map((domain, code) => [labelOf(domain), share(code)]),
    ],
  );
}

function summary() {
  const { section, details } = state;
  const shown = section.places.length / 2;
  const { scores } = details;
  return [
    `${counted(section.total, overview.spot)}.`,
    shown < section.total && `The map shows ${whole(shown)} of them.`,
    ...section.leftOut.map(([reason, count]) => `${whole(count)} left out: ${reason}.`),
    scores &&
      `Against the annotation, ARI is ${brief(scores.ari)} and NMI ${brief(scores.nmi)}, on ${whole(scores.n_spots)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function showTables() {
  if (!byId("tables-dialog").open) return;
  fill(
    byId("tables"),
    element("h2", {}, state.section.name),
    state.details ? [element("p", {}, summary()), ...domainTables()] : element("p", {}, "Working…"),
    state.labelling.sections.length > 1 && shareTable(),
  );
  byId("as-found").hidden = state.labelling.isAsFound;
}

export function setUpTables() {
  byId("open-tables").onclick = () => {
    byId("tables-dialog").showModal();
    showTables();
  };
  watch(["details"], showTables);
}
