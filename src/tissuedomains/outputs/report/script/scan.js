// The image under the spots: one picture, and from the server the scan's tiles over it.

const KEPT_TILES = 150;

export class Backdrop {
  tiles = new Map();

  constructor(section, onLoad) {
    Object.assign(this, { section, onLoad });
    if (section.picture) this.picture = this.load(section.picture.source);
  }

  load(src) {
    return Object.assign(new Image(), { onload: this.onLoad, src });
  }

  /** `context` takes places. Tiles are asked for only when the view `isSettled`. */
  draw(context, corners, pixelsPerUnit, isSettled) {
    const { picture, scan } = this.section;
    const pixelSize = ({ matrix }) => Math.hypot(matrix[0], matrix[1]) * pixelsPerUnit;
    if (this.picture?.naturalWidth) {
      context.save();
      context.transform(...picture.matrix);
      context.drawImage(this.picture, 0, 0);
      context.restore();
    }
    if (!scan || (picture && pixelSize(picture) < 1.2)) return;
    const level = Math.min(Math.max(Math.round(-Math.log2(pixelSize(scan))), 0), scan.levels - 1);
    const inverse = new DOMMatrix(scan.matrix).inverse();
    const inScan = corners.map(([x, y]) => inverse.transformPoint({ x, y }));
    context.save();
    context.transform(...scan.matrix);
    const wanted = this.tilesOver(inScan, level);
    if (isSettled) for (const { key } of wanted) this.request(key);
    const isWhole = wanted.every(({ key }) => this.tiles.get(key)?.naturalWidth);
    for (const { key, x, y, reduction } of [
      ...(isWhole ? [] : this.tilesOver(inScan, level + 1)),
      ...wanted,
    ]) {
      const tile = this.tiles.get(key);
      // The overlap of half a screen pixel hides the seams between tiles.
      const size = (pixels) => pixels * reduction + 0.5 / pixelSize(scan);
      if (tile?.naturalWidth)
        context.drawImage(tile, x, y, size(tile.naturalWidth), size(tile.naturalHeight));
    }
    context.restore();
  }

  tilesOver(corners, level) {
    const { scan } = this.section;
    const side = scan.tile * 2 ** level;
    const [[firstColumn, lastColumn], [firstRow, lastRow]] = ["x", "y"].map((axis, number) => {
      const along = corners.map((corner) => corner[axis]);
      const ends = [
        Math.max(Math.min(...along), 0),
        Math.min(Math.max(...along), scan.size[number] - 1),
      ];
      return ends.map((end) => Math.floor(end / side));
    });
    const found = [];
    for (let row = firstRow; row <= lastRow; row++) {
      for (let column = firstColumn; column <= lastColumn; column++) {
        found.push({
          key: `${level}/${column}/${row}`,
          x: column * side,
          y: row * side,
          reduction: 2 ** level,
        });
      }
    }
    return found;
  }

  request(key) {
    const tile = this.tiles.get(key) ?? this.load(`sections/${this.section.index}/tiles/${key}`);
    this.tiles.delete(key);
    this.tiles.set(key, tile);
    if (this.tiles.size > KEPT_TILES) this.tiles.delete(this.tiles.keys().next().value);
  }
}
