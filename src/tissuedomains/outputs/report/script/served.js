// The source of `tissuedomains view`. Addresses are relative, so each carries the page's token.

import { unpack } from "./packing.js";

async function ask(path, body) {
  const post = {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json" },
  };
  const response = await fetch(path, body && post).catch(() => null);
  if (response?.ok) return response;
  if (!response || response.status === 403) {
    throw new Error(
      "The viewer has stopped. Start tissuedomains view again: your earlier edits are saved.",
    );
  }
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

const askJson = async (path, body) => unpack(await (await ask(path, body)).json());

export function servedSource() {
  return {
    section: (index) => askJson(`sections/${index}`),
    labelling: (index) => askJson(`sections/${index}/labelling`),
    details: (index) => askJson(`sections/${index}/details`),
    suggestions: (index) => askJson(`sections/${index}/suggestions`),
    barcode: (index, spot) => askJson(`sections/${index}/barcodes/${spot}`),
    edit: ({ section, ...step }) => askJson(`sections/${section}/edits`, step),
    feature: async (index, assay, number) =>
      new Float32Array(
        await (await ask(`sections/${index}/features/${assay}/${number}`)).arrayBuffer(),
      ),
    marksFile: async (index) => (await ask(`sections/${index}/marks.csv`)).blob(),
    figure: async (index, options) => (await ask(`sections/${index}/figure`, options)).blob(),
    save: (name, replace) => askJson("save", { name, replace }),
  };
}
