// Where each task's cell lies in the map. A host is a block of cells, and the blocks form a grid.
// Tasks are numbered in the order of TaskMap's ranges, and all lengths are in CSS pixels.

export interface Point {
  x: number;
  y: number;
}

// The layout takes the first of these pitches, with or without names, that fits USUAL_HEIGHT.
const NAMED_PITCHES = [26, 18, 12];
const BARE_PITCHES = [14, 11, 9, 7, 5, 4, 3, 2];
const USUAL_HEIGHT = 420;
// Hosts with more tasks than this get several rows.
const MOST_COLUMNS = 16;
export const NAME_HEIGHT = 16;
export const NAME_LETTER_WIDTH = 7;
const MOST_NAME_LETTERS = 24;
// This leaves room for the ring around a task at the edge.
const MARGIN = 8;

export class MapLayout {
  // The side of a cell.
  readonly cell: number;
  readonly blockWidth: number;
  readonly height: number;
  // Each host's first task, and then the number of tasks.
  private readonly firsts = [0];
  private readonly columns: number;
  private readonly blocksInRow: number;
  private readonly stepX: number;
  // The top of each row of blocks, and then the bottom of the last.
  private readonly tops = [MARGIN];

  static fit(names: string[], sizes: number[], width: number): MapLayout {
    const letters = names.reduce((most, name) => Math.max(most, name.length), 1);
    const nameWidth = NAME_LETTER_WIDTH * Math.min(letters, MOST_NAME_LETTERS);
    for (const pitch of NAMED_PITCHES) {
      const layout = new MapLayout(sizes, width, pitch, nameWidth);
      if (layout.height <= USUAL_HEIGHT) return layout;
    }
    for (const pitch of BARE_PITCHES) {
      const layout = new MapLayout(sizes, width, pitch, 0);
      if (layout.height <= USUAL_HEIGHT) return layout;
    }
    return new MapLayout(sizes, width, 1, 0);
  }

  // `pitch` is the distance from one cell to the next. A `nameWidth` of 0 means no names.
  private constructor(
    private readonly sizes: number[],
    readonly width: number,
    private readonly pitch: number,
    readonly nameWidth: number,
  ) {
    this.cell = pitch - (pitch >= 12 ? 2 : pitch >= 4 ? 1 : 0);
    const gap = nameWidth > 0 ? 12 : Math.ceil(pitch / 2);
    const room = width - 2 * MARGIN;
    const largest = sizes.reduce((most, size) => Math.max(most, size), 1);
    const fitting = Math.max(Math.floor(room / pitch), 1);
    // A few hosts with very many tasks share the width.
    const wanted = Math.max(MOST_COLUMNS, Math.floor(fitting / sizes.length) - 1);
    this.columns = Math.min(largest, wanted, fitting);
    this.blockWidth = Math.max(this.columns * pitch, nameWidth);
    this.stepX = this.blockWidth + gap;
    this.blocksInRow = Math.max(Math.floor((room + gap) / this.stepX), 1);
    for (const size of sizes) this.firsts.push(this.firsts[this.firsts.length - 1] + size);
    for (let host = 0; host < sizes.length; host += this.blocksInRow) {
      const rows = Math.ceil(
        Math.max(...sizes.slice(host, host + this.blocksInRow)) / this.columns,
      );
      this.tops.push(this.tops[this.tops.length - 1] + this.nameHeight + rows * pitch + gap);
    }
    this.height = this.tops[this.tops.length - 1] - gap + MARGIN;
  }

  private get nameHeight(): number {
    return this.nameWidth > 0 ? NAME_HEIGHT : 0;
  }

  // Returns the top left corner of the host's block, which begins with its name.
  blockOf(host: number): Point {
    return {
      x: MARGIN + (host % this.blocksInRow) * this.stepX,
      y: this.tops[Math.floor(host / this.blocksInRow)],
    };
  }

  hostOf(task: number): number {
    return lastAtMost(this.firsts, task);
  }

  // Returns the top left corner of the task's cell.
  cellOf(task: number): Point {
    const host = this.hostOf(task);
    const { x, y } = this.blockOf(host);
    const place = task - this.firsts[host];
    return {
      x: x + (place % this.columns) * this.pitch,
      y: y + this.nameHeight + Math.floor(place / this.columns) * this.pitch,
    };
  }

  // Returns how many cells, from this task's on, lie in one row with no gap between them.
  touchingCells(task: number): number {
    if (this.cell < this.pitch) return 1;
    const host = this.hostOf(task);
    const place = task - this.firsts[host];
    return Math.min(this.columns - (place % this.columns), this.sizes[host] - place);
  }

  taskAt({ x, y }: Point): number | undefined {
    const blockColumn = Math.floor((x - MARGIN) / this.stepX);
    if (blockColumn < 0 || blockColumn >= this.blocksInRow || y < MARGIN) return undefined;
    const host = lastAtMost(this.tops, y) * this.blocksInRow + blockColumn;
    if (host >= this.sizes.length) return undefined;
    const block = this.blockOf(host);
    const column = Math.floor((x - block.x) / this.pitch);
    const row = Math.floor((y - block.y - this.nameHeight) / this.pitch);
    const place = row * this.columns + column;
    const inside = row >= 0 && column < this.columns && place < this.sizes[host];
    return inside ? this.firsts[host] + place : undefined;
  }

  // Returns the nearest task straight above (-1) or below (1), or `task` if there is none.
  neighbour(task: number, direction: -1 | 1): number {
    const { x, y } = this.cellOf(task);
    for (let at = y + direction; at >= 0 && at < this.height; at += direction) {
      const found = this.taskAt({ x, y: at });
      if (found !== undefined && found !== task) return found;
    }
    return task;
  }
}

// Returns the place of the last of the rising numbers that is at most `value`.
function lastAtMost(rising: number[], value: number): number {
  let low = 0;
  let high = rising.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (rising[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}
