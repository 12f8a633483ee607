// Reads what packing.py writes.

const ARRAYS = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
};
const OVERFLOW = 255;

async function inflate(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

/** A copy of a JSON value in which every packed array and packed JSON text is restored. */
export async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value))
    return typeof value[0] === "object" ? Promise.all(value.map(unpack)) : value;
  if ("packed" in value) {
    const buffer = await inflate(value.packed);
    return value.type === "json"
      ? JSON.parse(new TextDecoder().decode(buffer))
      : new ARRAYS[value.type](buffer);
  }
  const entries = Object.entries(value).map(async ([name, item]) => [name, await unpack(item)]);
  return Object.fromEntries(await Promise.all(entries));
}

/** One column of a sparse matrix that is stored row by row. A row that was not measured gives -1. */
export function sparseColumn({ lengths, gaps, counts, steps, scales }, wanted) {
  const values = new Float32Array(lengths.length);
  let [entry, longGaps, largeCounts] = [0, 0, 0];
  for (let row = 0; row < lengths.length; row++) {
    let column = 0;
    if (!scales[row]) values[row] = -1;
    for (const end = entry + lengths[row]; entry < end; entry++) {
      column += gaps.small[entry] === OVERFLOW ? gaps.large[longGaps++] : gaps.small[entry];
      const count =
        counts.small[entry] === OVERFLOW ? counts.large[largeCounts++] : counts.small[entry];
      if (column === wanted) values[row] = count * steps[wanted] * scales[row];
    }
  }
  return values;
}
