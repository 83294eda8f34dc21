// The map of tasks by host. It is a canvas, since a job may have too many tasks for elements.

import {
  type KeyboardEvent,
  type MouseEvent,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "react";
import type { Look, TaskMap } from "./api";
import { MapLayout, NAME_HEIGHT, NAME_LETTER_WIDTH } from "./map_layout";
import { formatCount, Swatch, useColours } from "./parts";
import { goTo } from "./place";

// A ring makes a task stand out by more than its colour. More rings than this would hide the map,
// so the later looks then get none.
const RINGED_LOOKS: Look[] = ["AT_FAULT", "ODD", "FAILED"];
const MOST_RINGS = 64;
const SMALLEST_NUMBERED_CELL = 24;

// The three columns have an entry for each task, in the order of the ranges.
interface Tasks extends TaskMap {
  task_kinds: number[];
  task_roles: number[];
  task_indices: number[];
}

function expandRanges(map: TaskMap): Tasks {
  const tasks: Tasks = { ...map, task_kinds: [], task_roles: [], task_indices: [] };
  map.range_sizes.forEach((size, range) => {
    for (let offset = 0; offset < size; ++offset) {
      tasks.task_kinds.push(map.range_kinds[range]);
      tasks.task_roles.push(map.range_roles[range]);
      tasks.task_indices.push(map.range_first_indices[range] + offset);
    }
  });
  return tasks;
}

// Cells that touch and have one colour are filled together, which makes a very large job cheap.
function drawCells(
  pen: CanvasRenderingContext2D,
  map: Tasks,
  layout: MapLayout,
  colour: (name: string) => string,
): void {
  const { cell } = layout;
  const fills = map.kinds.map((kind) => colour(kind.look));
  let lastFill = "";
  for (let task = 0; task < map.task_kinds.length; ) {
    const kind = map.task_kinds[task];
    const { x, y } = layout.cellOf(task);
    const most = layout.touchingCells(task);
    let cells = 1;
    while (cells < most && map.task_kinds[task + cells] === kind) ++cells;
    // Setting a colour costs more than filling a cell.
    if (fills[kind] !== lastFill) pen.fillStyle = fills[kind];
    lastFill = fills[kind];
    pen.fillRect(x, y, cells * cell, cell);
    task += cells;
  }
  if (cell < SMALLEST_NUMBERED_CELL) return;
  pen.fillStyle = colour("paper");
  pen.textAlign = "center";
  map.task_indices.forEach((index, task) => {
    const { x, y } = layout.cellOf(task);
    pen.fillText(String(index), x + cell / 2, y + cell / 2 + 1, cell - 2);
  });
}

function drawRings(
  pen: CanvasRenderingContext2D,
  map: Tasks,
  layout: MapLayout,
  colour: (name: string) => string,
): void {
  let ringsLeft = Math.min(MOST_RINGS, Math.ceil(map.task_kinds.length / 4));
  pen.lineWidth = 2;
  for (const look of RINGED_LOOKS) {
    ringsLeft -= map.kinds.reduce((sum, kind) => sum + (kind.look === look ? kind.count : 0), 0);
    if (ringsLeft < 0) return;
    pen.strokeStyle = colour(look);
    const reach = Math.max(2, (12 - layout.cell) / 2);
    map.task_kinds.forEach((kind, task) => {
      if (map.kinds[kind].look !== look) return;
      const { x, y } = layout.cellOf(task);
      pen.strokeRect(x - reach, y - reach, layout.cell + 2 * reach, layout.cell + 2 * reach);
    });
  }
}

function draw(
  canvas: HTMLCanvasElement,
  map: Tasks,
  layout: MapLayout,
  colour: (name: string) => string,
): void {
  canvas.width = layout.width * devicePixelRatio;
  canvas.height = layout.height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px monospace";
  pen.textBaseline = "middle";
  drawCells(pen, map, layout, colour);
  drawRings(pen, map, layout, colour);
  if (layout.nameWidth === 0) return;
  pen.fillStyle = colour("faint");
  pen.textAlign = "left";
  const letters = Math.floor(layout.blockWidth / NAME_LETTER_WIDTH);
  map.host_names.forEach((name, host) => {
    const { x, y } = layout.blockOf(host);
    const shown = name.length > letters ? `${name.slice(0, letters - 1)}…` : name;
    pen.fillText(shown, x, y + NAME_HEIGHT / 2 - 2, layout.blockWidth);
  });
}

function Cells({ job, map, width }: { job: string; map: Tasks; width: number }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const colour = useColours();
  const layout = useMemo(() => MapLayout.fit(map.host_names, map.host_sizes, width), [map, width]);
  useLayoutEffect(() => {
    if (canvas.current) draw(canvas.current, map, layout, colour);
  }, [map, layout, colour]);

  const [pointedAt, setPointedAt] = useState<number>();
  const last = map.task_kinds.length - 1;
  const chosen = pointedAt === undefined ? undefined : Math.min(pointedAt, last);
  const nameOf = (task: number) => `${map.roles[map.task_roles[task]]}:${map.task_indices[task]}`;
  const open = (task?: number) => task !== undefined && goTo({ job, task: nameOf(task) });
  const under = ({ nativeEvent }: MouseEvent) =>
    layout.taskAt({ x: nativeEvent.offsetX, y: nativeEvent.offsetY });
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const from = chosen ?? 0;
    if (event.key === "Enter") open(from);
    const moves: Record<string, (() => number) | undefined> = {
      ArrowLeft: () => Math.max(from - 1, 0),
      ArrowRight: () => Math.min(from + 1, last),
      ArrowUp: () => layout.neighbour(from, -1),
      ArrowDown: () => layout.neighbour(from, 1),
      Home: () => 0,
      End: () => last,
    };
    const move = moves[event.key];
    if (!move) return;
    event.preventDefault();
    setPointedAt(move());
  };

  const corner = chosen === undefined ? undefined : layout.cellOf(chosen);
  return (
    <>
      <canvas
        ref={canvas}
        tabIndex={0}
        aria-label="Tasks by host. The arrow keys choose one, and Enter opens it."
        style={{ width, height: layout.height, cursor: corner && "pointer" }}
        onMouseMove={(event) => setPointedAt(under(event))}
        onMouseLeave={() => setPointedAt(undefined)}
        onClick={(event) => open(under(event))}
        onFocus={() => setPointedAt(chosen ?? 0)}
        onBlur={() => setPointedAt(undefined)}
        onKeyDown={onKeyDown}
      />
      {corner && (
        <span
          className="cursor"
          style={{ left: corner.x, top: corner.y, width: layout.cell, height: layout.cell }}
        />
      )}
      <p className="readout" aria-live="polite">
        {chosen === undefined ? (
          <span className="faint">
            {formatCount(last + 1)} task{last > 0 && "s"} on {formatCount(map.host_names.length)}{" "}
            host{map.host_names.length > 1 && "s"}.
            {layout.nameWidth === 0 && " Each block is a host."} Click a task.
          </span>
        ) : (
          `${nameOf(chosen)} on ${map.host_names[layout.hostOf(chosen)]}: ${map.kinds[map.task_kinds[chosen]].label}`
        )}
      </p>
    </>
  );
}

export function TaskMapView({ job, map }: { job: string; map: TaskMap }) {
  const frame = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setWidth(frame.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    if (frame.current) observer.observe(frame.current);
    measure();
    return () => observer.disconnect();
  }, []);
  const tasks = useMemo(() => expandRanges(map), [map]);
  const placed = tasks.task_kinds.length > 0;
  return (
    <>
      <ul className="legend">
        {map.kinds.map(({ label, look, count }) => (
          <li key={`${label} ${look}`}>
            <Swatch colour={look} />
            <strong>{formatCount(count)}</strong> {label}
          </li>
        ))}
      </ul>
      {!placed && <p className="faint">No task is placed.</p>}
      <div className="map" ref={frame}>
        {placed && width > 0 && <Cells job={job} map={tasks} width={width} />}
      </div>
    </>
  );
}
