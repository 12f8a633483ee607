// Spots as pixels. Each pixel records its nearest spot, so that recolouring, outlining and
// pointing cost the same for a million cells as for a thousand, with or without a GPU.

import { NONE } from "./state.js";

// A spot's ground reaches this many radii, which closes the gaps between neighbours.
const REACH = 1.55;
const LEAST_REACH = 2.4;
// Cells with this radius in pixels are told apart by a seam.
const SEAMED = 4;
const INK = 0xff2b2118;
const PAPER = 0xffffffff;
const STRIPE = 0xe0ffffff;

export class Raster {
  canvas = document.createElement("canvas");

  /** Find each pixel's spot. `ratio` is this raster's pixels for each pixel of `frame`. */
  place(section, frame, ratio) {
    const [width, height] = [frame.width, frame.height].map((side) =>
      Math.max(Math.round(side * ratio), 1),
    );
    if (this.image?.width !== width || this.image.height !== height) {
      Object.assign(this.canvas, { width, height });
      this.image = new ImageData(width, height);
      this.owners = new Int32Array(width * height);
      this.squares = new Float32Array(width * height);
    }
    const [scale, left, top] = [frame.scale, frame.left, frame.top].map((value) => value * ratio);
    Object.assign(this, {
      section,
      frame,
      ratio,
      width,
      height,
      radius: section.radius * scale,
      look: null,
    });
    this.owners.fill(-1);
    if (this.radius < 1) this.placeSpecks(section.places, scale, left, top);
    else this.placeDiscs(section.places, scale, left - 0.5, top - 0.5);
  }

  placeSpecks(places, scale, left, top) {
    const { owners, width, height } = this;
    this.squares.fill(0);
    for (let spot = 0, count = places.length / 2; spot < count; spot++) {
      const x = places[2 * spot] * scale + left - 0.5;
      const y = places[2 * spot + 1] * scale + top - 0.5;
      if (x < 0 || y < 0 || x >= width - 1 || y >= height - 1) continue;
      const at = (y | 0) * width + (x | 0);
      owners[at] = owners[at + 1] = owners[at + width] = owners[at + width + 1] = spot;
    }
  }

  placeDiscs(places, scale, left, top) {
    const { owners, squares, width, height } = this;
    const reach = Math.max(REACH * this.radius, LEAST_REACH);
    squares.fill(reach * reach);
    for (let spot = 0, count = places.length / 2; spot < count; spot++) {
      const x = places[2 * spot] * scale + left;
      const y = places[2 * spot + 1] * scale + top;
      if (x < -reach || y < -reach || x > width + reach || y > height + reach) continue;
      const first = Math.max(Math.ceil(x - reach), 0) | 0;
      const last = Math.min(Math.floor(x + reach), width - 1) | 0;
      const bottom = Math.min(Math.floor(y + reach), height - 1) | 0;
      for (let row = Math.max(Math.ceil(y - reach), 0) | 0; row <= bottom; row++) {
        const down = (row - y) * (row - y);
        for (let column = first, at = row * width + first; column <= last; column++, at++) {
          const square = down + (column - x) * (column - x);
          if (square >= squares[at]) continue;
          squares[at] = square;
          owners[at] = spot;
        }
      }
    }
  }

  /** `look` has a colour for each spot, and `outlines`: a code for each spot, drawn where it changes. */
  shade(look) {
    if (look === this.look) return;
    this.look = look;
    const pixels = new Uint32Array(this.image.data.buffer);
    this.fillSpots(pixels, look.colours);
    if (this.radius >= SEAMED) this.seam(pixels);
    if (look.outlines) this.outline(pixels, look.outlines, look.lining ? PAPER : INK);
    if (look.marks) {
      this.fillMarks(pixels, look.marks, look.markColours);
      this.outline(pixels, look.marks, PAPER);
    }
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
  }

  fillSpots(pixels, colours) {
    const { owners, squares } = this;
    // Gaps between spots of a few pixels would only shimmer, so such spots fill their ground.
    const edge = Math.max(this.radius + 0.5, Math.min(2 * this.radius + 1, 3.5));
    const [inner, outer] = [(edge - 1) ** 2, edge ** 2];
    for (let at = 0; at < pixels.length; at++) {
      const spot = owners[at];
      const square = squares[at];
      if (spot < 0 || square >= outer) pixels[at] = 0;
      else if (square <= inner) pixels[at] = colours[spot];
      else
        pixels[at] =
          (colours[spot] & 0xffffff) |
          (((colours[spot] >>> 24) * (edge - Math.sqrt(square))) << 24);
    }
  }

  seam(pixels) {
    const { owners, width } = this;
    for (let at = 0, end = pixels.length - width; at < end; at++) {
      if (
        pixels[at] >>> 24 === 0 ||
        (owners[at] === owners[at + 1] && owners[at] === owners[at + width])
      )
        continue;
      pixels[at] = (pixels[at] & 0xffffff) | ((pixels[at] >>> 25) << 24);
    }
  }

  /** Hatched, so that a mark shows on tissue of its own colour. */
  fillMarks(pixels, marks, colours) {
    const { owners, width } = this;
    const period = Math.round(7 * this.ratio);
    for (let at = 0; at < pixels.length; at++) {
      if (owners[at] < 0 || marks[owners[at]] === NONE) continue;
      const isStripe = ((at % width) + ((at / width) | 0)) % period < period / 4;
      pixels[at] = isStripe ? STRIPE : colours[marks[owners[at]]];
    }
  }

  /** A line two pixels wide: `inside` on the side of the lower code, and ink on the other. */
  outline(pixels, codes, inside) {
    const { owners, width } = this;
    for (const step of [1, width]) {
      for (let at = 0, end = pixels.length - step; at < end; at++) {
        const first = owners[at];
        const second = owners[at + step];
        if (first === second || first < 0 || second < 0) continue;
        const here = codes[first];
        const there = codes[second];
        if (here === there || (step === 1 && (at + 1) % width === 0)) continue;
        pixels[at] = here < there ? inside : INK;
        pixels[at + step] = here < there ? INK : inside;
      }
    }
  }

  /** The spot at a place, or -1. */
  spotAt([x, y]) {
    const { frame, ratio, width, height } = this;
    const column = Math.floor((x * frame.scale + frame.left) * ratio);
    const row = Math.floor((y * frame.scale + frame.top) * ratio);
    return column < 0 || row < 0 || column >= width || row >= height
      ? -1
      : this.owners[row * width + column];
  }

  /** Where this raster lies in another frame: x, y, width and height. */
  boxIn({ scale, left, top }) {
    const zoom = scale / this.frame.scale;
    const pixel = zoom / this.ratio;
    return [
      left - this.frame.left * zoom,
      top - this.frame.top * zoom,
      this.width * pixel,
      this.height * pixel,
    ];
  }
}
