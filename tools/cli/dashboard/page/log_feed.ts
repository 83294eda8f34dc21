// Reads a log into a window of bounded size, and keeps up with a job that prints faster than a
// page can show.

import type { LogBatch } from "./api";
import { sleep, toError, untilVisible } from "./polling";
import { LostError, type Query, readLogs } from "./source";

export const MOST_LINES = 10_000;
const MOST_CHARACTERS = 4_000_000;
const BLOCK_LINES = 100;
const SHOW_EVERY_MS = 100;
const REOPEN_AFTER_MS = 2000;
// A feed that gets a whole window's worth in less than this time gives up on seeing every line.
const FLOOD_MS = 5000;

// Lines are kept in blocks, so that a new line makes the page draw only the last block again.
export interface Block {
  id: number;
  lines: string[];
  characters: number;
}

export interface LogState {
  blocks: Block[];
  unfinished: string;
  // Whether lines have left the window's top.
  trimmed: boolean;
  phase: "opening" | "reading" | "flooded" | "full" | "ended";
  error?: Error;
}

export const OPENING: LogState = { blocks: [], unfinished: "", trimmed: false, phase: "opening" };

let lastBlockId = 0;

export function withLines(blocks: Block[], lines: string[]): Block[] {
  const grown = [...blocks];
  for (let taken = 0; taken < lines.length; ) {
    const last = grown[grown.length - 1];
    const open = last?.lines.length < BLOCK_LINES ? grown.pop() : undefined;
    const added = lines.slice(taken, taken + BLOCK_LINES - (open?.lines.length ?? 0));
    taken += added.length;
    grown.push({
      id: open?.id ?? ++lastBlockId,
      lines: [...(open?.lines ?? []), ...added],
      characters: added.reduce((sum, line) => sum + line.length, open?.characters ?? 0),
    });
  }
  return grown;
}

// Returns how much of the window the lines fill.
function fill(lines: number, characters: number): number {
  return Math.max(lines / MOST_LINES, characters / MOST_CHARACTERS);
}

export function countLines(blocks: Block[]): number {
  return blocks.reduce((sum, block) => sum + block.lines.length, 0);
}

function overflows(blocks: Block[]): boolean {
  const characters = blocks.reduce((sum, block) => sum + block.characters, 0);
  return fill(countLines(blocks), characters) > 1;
}

// Tells a flood from the lines that were asked for, and from a steady stream.
class FloodGauge {
  private filled = 0;
  private since = performance.now();

  constructor(private linesAskedFor: number) {}

  floods({ lines }: LogBatch): boolean {
    this.linesAskedFor -= lines.length;
    if (this.linesAskedFor >= 0 || performance.now() - this.since > FLOOD_MS) {
      this.filled = 0;
      this.since = performance.now();
    } else {
      this.filled += fill(
        lines.length,
        lines.reduce((sum, line) => sum + line.length, 0),
      );
    }
    return this.filled > 1;
  }
}

export class LogFeed {
  private paused = false;
  private state = OPENING;
  private shownAt = 0;
  private showTimer?: number;
  private readonly closer = new AbortController();

  // `query` holds options of `muster logs`. Without a tail, the feed stops when its window is
  // full. With one, `tasks` is the most tasks that it may cover.
  constructor(
    private readonly query: Query,
    private readonly tasks: number,
    private readonly show: (state: LogState) => void,
  ) {
    void this.run();
  }

  // A paused feed reads and shows nothing, so that the reader's place stays where it is.
  setPaused(paused: boolean): void {
    this.paused = paused;
    if (!paused) this.change({});
  }

  close(): void {
    clearTimeout(this.showTimer);
    this.closer.abort();
  }

  private async run(): Promise<void> {
    const { signal } = this.closer;
    while (!signal.aborted) {
      const call = new AbortController();
      const abortCall = () => call.abort();
      signal.addEventListener("abort", abortCall);
      try {
        if (await this.read(call.signal)) return;
      } catch (thrown) {
        this.change({ error: toError(thrown) });
        if (!(thrown instanceof LostError)) return;
      } finally {
        signal.removeEventListener("abort", abortCall);
        call.abort();
      }
      await sleep(REOPEN_AFTER_MS, signal);
      await untilVisible(signal);
      while (this.paused && !signal.aborted) await sleep(SHOW_EVERY_MS, signal);
    }
  }

  // Makes one request, whose lines replace those that are shown. Returns false if another should
  // follow. A hidden page lets go of its request, since a browser allows only six to one server.
  private async read(signal: AbortSignal): Promise<boolean> {
    const { tail, follow } = this.query;
    const openedAt = performance.now();
    const gauge = new FloodGauge(Number(tail) * this.tasks);
    let next: LogState = {
      ...OPENING,
      phase: this.state.phase === "flooded" ? "flooded" : "reading",
    };
    for await (const batch of readLogs(this.query, signal)) {
      while (this.paused && !document.hidden && !signal.aborted) await sleep(SHOW_EVERY_MS, signal);
      if (follow && document.hidden) return false;
      const floodIsOver = batch.lines.length === 0 || performance.now() - openedAt > FLOOD_MS;
      next = {
        ...next,
        blocks: withLines(next.blocks, batch.lines),
        unfinished: batch.unfinished,
        phase: floodIsOver ? "reading" : next.phase,
      };
      if (!tail && overflows(next.blocks)) {
        this.change({ ...next, error: undefined, unfinished: "", phase: "full" });
        return true;
      }
      while (overflows(next.blocks))
        next = { ...next, blocks: next.blocks.slice(1), trimmed: true };
      const flooded = Boolean(follow) && gauge.floods(batch);
      // The last request's lines stay until this one has some, since a slow server sends none first.
      const { blocks, trimmed } = next.blocks.length > 0 ? next : this.state;
      const phase = flooded ? "flooded" : next.phase;
      this.change({ ...next, blocks, trimmed, phase, error: undefined });
      if (flooded) return false;
    }
    this.change({ ...next, error: undefined, phase: "ended" });
    return true;
  }

  private change(changes: Partial<LogState>): void {
    this.state = { ...this.state, ...changes };
    if (this.showTimer !== undefined || this.closer.signal.aborted) return;
    this.showTimer = setTimeout(
      () => {
        this.showTimer = undefined;
        this.shownAt = performance.now();
        if (!this.paused) this.show(this.state);
      },
      Math.max(this.shownAt + SHOW_EVERY_MS - performance.now(), 0),
    );
  }
}
