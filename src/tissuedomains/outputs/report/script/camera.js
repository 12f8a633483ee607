// Which part of the tissue is in the window. Places are on the section's 16-bit grid.

import { clamp } from "./dom.js";

const FARTHEST = 0.5;
// At the nearest, a spot's radius or a pixel of the image covers this many screen pixels.
const LARGEST_SPOT = 40;
const LARGEST_PIXEL = 3;

export class Camera {
  /** The place at the window's centre, and screen pixels for each unit. */
  x = 0;
  y = 0;
  scale = 1;
  width = 1;
  height = 1;
  isFitted = true;

  constructor(onMove) {
    this.onMove = onMove;
  }

  get fitScale() {
    const { extent, radius } = this.section;
    const [width, height] = extent.map((side) => side + 4 * radius);
    const [top, right, bottom, left] = this.margins;
    const room = [this.width - left - right, this.height - top - bottom].map((side) =>
      Math.max(side, 40),
    );
    return Math.min(room[0] / width, room[1] / height);
  }

  get fitCentre() {
    const [top, right, bottom, left] = this.margins;
    return [right - left, bottom - top].map(
      (shift, axis) => (this.section.extent[axis] + shift / this.fitScale) / 2,
    );
  }

  /** From places to screen pixels, as `scale * place + offset`. */
  get frame() {
    return this.frameAt(this.x, this.y, this.scale);
  }

  get fitFrame() {
    return this.frameAt(...this.fitCentre, this.fitScale);
  }

  frameAt(x, y, scale) {
    const { width, height } = this;
    return { scale, left: width / 2 - x * scale, top: height / 2 - y * scale, width, height };
  }

  toPlace([x, y]) {
    const { scale, left, top } = this.frame;
    return [(x - left) / scale, (y - top) / scale];
  }

  toScreen([x, y]) {
    const { scale, left, top } = this.frame;
    return [x * scale + left, y * scale + top];
  }

  /** Show the same part of another section, at the same magnification of the whole. */
  setSection(section) {
    const before = this.section;
    const zoom = before && this.scale / this.fitScale;
    this.section = section;
    if (this.isFitted) return this.fit();
    const [x, y] = [this.x, this.y].map(
      (at, axis) => (at * section.extent[axis]) / (before.extent[axis] || 1),
    );
    return this.moveTo(x, y, zoom * this.fitScale);
  }

  /** The `margins` keep the whole section clear of the controls: top, right, bottom and left. */
  resize(width, height, margins) {
    Object.assign(this, { width: Math.max(width, 1), height: Math.max(height, 1), margins });
    if (!this.section) return;
    if (this.isFitted) this.fit();
    else this.onMove();
  }

  fit() {
    [this.x, this.y] = this.fitCentre;
    Object.assign(this, { scale: this.fitScale, isFitted: true });
    this.onMove();
  }

  allowed(scale) {
    const { radius, picture, scan } = this.section;
    const finest = scan ?? picture;
    const byImage = finest ? LARGEST_PIXEL / Math.hypot(finest.matrix[0], finest.matrix[1]) : 0;
    return clamp(
      scale,
      FARTHEST * this.fitScale,
      Math.max(LARGEST_SPOT / radius, byImage, 2 * this.fitScale),
    );
  }

  moveTo(x, y, scale) {
    const [width, height] = this.section.extent;
    Object.assign(this, {
      x: clamp(x, 0, width),
      y: clamp(y, 0, height),
      scale: this.allowed(scale),
      isFitted: false,
    });
    this.onMove();
  }

  pan(across, down) {
    this.moveTo(this.x - across / this.scale, this.y - down / this.scale, this.scale);
  }

  zoom(factor, point = [this.width / 2, this.height / 2]) {
    const [x, y] = this.toPlace(point);
    const kept = this.scale / this.allowed(this.scale * factor);
    this.moveTo(x + (this.x - x) * kept, y + (this.y - y) * kept, this.scale / kept);
  }
}
