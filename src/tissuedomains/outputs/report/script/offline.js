// The source of report.html: everything is in the file, and edits live in the browser's storage.

import { byId, toast } from "./dom.js";
import { sparseColumn, unpack } from "./packing.js";
import { NONE, overview } from "./state.js";

const UNDO_STEPS = 100;

function runsOf(codes) {
  const runs = [];
  for (const code of codes) {
    if (runs.at(-2) === code) runs[runs.length - 1]++;
    else runs.push(code, 1);
  }
  return runs;
}

function fromRuns(runs) {
  const codes = new Uint8Array(runs.reduce((total, value, at) => total + (at % 2) * value, 0));
  for (let at = 0, start = 0; at < runs.length; at += 2) {
    codes.fill(runs[at], start, start + runs[at + 1]);
    start += runs[at + 1];
  }
  return codes;
}

/** As tables.py writes a cell: a spreadsheet must not run it. */
function csvCell(text) {
  const isFormula = /^[=+\-@\t\r]/.test(text) && !/^[-+]?[\d.]+(x[-\d.]+)?$/.test(text);
  const safe = isFormula ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

const csvFile = (rows) =>
  new Blob(
    rows.map((row) => `${row.map(csvCell).join(",")}\n`),
    { type: "text/csv" },
  );

/** The names and marks of sections that share their domains. Each version is immutable. */
class Notebook {
  constructor(fit) {
    Object.assign(this, {
      fit,
      level: fit.levels.find((level) => level.found),
      key: `tissuedomains:${fit.id}`,
    });
    this.load();
  }

  get now() {
    return this.versions[this.at];
  }

  load() {
    let stored = { names: [], ids: [], marks: [] };
    try {
      stored = JSON.parse(localStorage.getItem(this.key)) ?? stored;
    } catch {
      // Storage is switched off. `store` says so at the first edit.
    }
    const marks = new Map(stored.marks.map(([section, runs]) => [section, fromRuns(runs)]));
    Object.assign(this, {
      versions: [{ names: new Map(stored.names), ids: stored.ids, marks }],
      at: 0,
    });
  }

  store() {
    const { names, ids, marks } = this.now;
    const runs = [...marks].map(([section, codes]) => [section, runsOf(codes)]);
    try {
      localStorage.setItem(this.key, JSON.stringify({ names: [...names], ids, marks: runs }));
    } catch {
      toast(
        "This browser will not keep your names and marks. Download them before you close the page.",
        true,
      );
    }
  }

  add(changes) {
    this.versions = [...this.versions.slice(0, this.at + 1), { ...this.now, ...changes }].slice(
      -UNDO_STEPS,
    );
    this.at = this.versions.length - 1;
  }

  nameOf(id) {
    return this.now.names.get(id) ?? id;
  }

  apply(step, nSpots) {
    if (step.kind === "count")
      this.level = this.fit.levels.find((level) => level.domains.length === step.count);
    if (step.kind === "undo") this.at = Math.max(this.at - 1, 0);
    if (step.kind === "redo") this.at = Math.min(this.at + 1, this.versions.length - 1);
    if (step.kind === "rename")
      this.add({ names: new Map(this.now.names).set(step.domain, step.name) });
    if (step.kind === "mark") {
      const ids = [...new Set([...this.now.ids, step.domain ?? []].flat())];
      const codes = this.now.marks.get(step.section)?.slice() ?? new Uint8Array(nSpots).fill(NONE);
      const code = step.domain === null ? NONE : ids.indexOf(step.domain);
      for (const spot of step.spots) codes[spot] = code;
      this.add({ ids, marks: new Map(this.now.marks).set(step.section, codes) });
    }
    if (step.kind !== "count") this.store();
  }

  /** This level's domains, then those that exist only as marks, and a colour for one more. */
  domains() {
    const { ids, marks } = this.now;
    const colours = new Map(
      [...this.fit.levels, this.level].flatMap((level) =>
        level.domains.map((one) => [one.id, one.colour]),
      ),
    );
    const spare = overview.palette.filter((colour) => ![...colours.values()].includes(colour));
    for (const id of ids)
      if (!colours.has(id)) colours.set(id, spare.shift() ?? overview.unlabelled);
    const marked = ids.filter((_, code) =>
      [...marks.values()].some((codes) => codes.includes(code)),
    );
    const listed = [...new Set([...this.level.domains.map((one) => one.id), ...marked])];
    const namesake = (id) => listed.find((other) => this.nameOf(other) === this.nameOf(id));
    const domains = listed.map((id) => ({
      id,
      name: this.nameOf(id),
      colour: colours.get(namesake(id)),
    }));
    return { domains, nextColour: spare[0] ?? overview.unlabelled };
  }
}

export function offlineSource(onOutsideChange) {
  const notebooks = overview.fits.map((fit) => new Notebook(fit));
  const notebookOf = (index) => notebooks.find(({ fit }) => fit.sections.includes(index));
  const parts = new Map();
  const part = (id) =>
    parts.get(id) ?? parts.set(id, unpack(JSON.parse(byId(id).textContent))).get(id);
  const section = (index) => part(`section-${index}`);

  // Another tab may show the same report.
  addEventListener("storage", ({ key }) => {
    const changed = notebooks.find((notebook) => notebook.key === key);
    changed?.load();
    if (changed) onOutsideChange();
  });

  async function labelling(index) {
    const { leaves, confidence } = await section(index);
    const notebook = notebookOf(index);
    const { fit, level, now } = notebook;
    const { domains, nextColour } = notebook.domains();
    const listedAt = now.ids.map((id) => domains.findIndex((domain) => domain.id === id));
    const codes = now.marks.get(index) ?? new Uint8Array(leaves.length).fill(NONE);
    const counts = fit.levels.map((one) => one.domains.length);
    return {
      domains,
      nextColour,
      labels: leaves.map((leaf) => (leaf === NONE ? NONE : level.groups[leaf])),
      marks: codes.map((code) => (code === NONE ? NONE : listedAt[code])),
      nMarks: [...now.marks.values()].reduce(
        (total, own) => total + own.filter((code) => code !== NONE).length,
        0,
      ),
      confidence: confidence[fit.levels.indexOf(level)],
      sections: fit.sections,
      sizes: level.sizes,
      count: level.domains.length,
      range: [counts[0], counts.at(-1)],
      isAsFound: level.found,
      canUndo: notebook.at > 0,
      canRedo: notebook.at < notebook.versions.length - 1,
    };
  }

  return {
    section,
    labelling,
    barcode: async (index, spot) => (await section(index)).barcodes[spot],

    async details(index) {
      const { fit, level } = notebookOf(index);
      return (await section(index)).details[fit.levels.indexOf(level)];
    },

    async edit(step) {
      notebookOf(step.section).apply(step, (await section(step.section)).leaves.length);
      return labelling(step.section);
    },

    async feature(index, assay, number) {
      const column = (await section(index)).assays[assay].stored?.indexOf(number) ?? number;
      return sparseColumn((await part(`counts-${index}`))[assay], column);
    },

    /** For the result at the count shown, whose domains `recut` numbers anew. */
    namesFile(index) {
      const notebook = notebookOf(index);
      const rows = notebook.level.domains.map(({ id, recut }) => [recut, notebook.nameOf(id)]);
      return csvFile([["domain", "name"], ...rows]);
    },

    async marksFile(index) {
      const notebook = notebookOf(index);
      const width = notebook.fit.sections.length > 1 ? 3 : 2;
      const rows = [["barcode", "domain", "sample"]];
      for (const [number, codes] of notebook.now.marks) {
        const { barcodes } = await section(number);
        const names = notebook.now.ids.map((id) => notebook.nameOf(id));
        const sample = overview.sections[number].name;
        for (const [spot, code] of codes.entries()) {
          if (code !== NONE) rows.push([barcodes[spot], names[code], sample]);
        }
      }
      return csvFile(rows.map((row) => row.slice(0, width)));
    },
  };
}
