// The log of a job or of one task. The server searches, filters and folds it.

import {
  type FormEvent,
  type KeyboardEvent,
  memo,
  type Ref,
  useEffect,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "react";
import type { JobRow, Report } from "./api";
import {
  type Block,
  countLines,
  LogFeed,
  type LogState,
  MOST_LINES,
  OPENING,
  withLines,
} from "./log_feed";
import { formatCount, Problem } from "./parts";
import { goTo, linkTo } from "./place";
import { LostError, type Query, report } from "./source";

// A zoomed page scrolls by fractions of a pixel.
const AT_END_PIXELS = 1;
const ARROW_PIXELS = 40;

// Returns how many of each task's lines the log opens with. A search or a fold leaves few of them.
function usualTail(place: Query, tasks: number): number {
  const shared = place.fold ? 200_000 : place.grep ? 50_000 : 1000;
  return Math.min(Math.ceil(shared / Math.max(tasks, 1)), place.grep ? MOST_LINES : 1000);
}

function Line({ job, text }: { job: string; text: string }) {
  const [, tasks, rest] = /^\[([^\]]*)\](.*)$/s.exec(text) ?? [];
  if (tasks === undefined) return <div className="faint">{text}</div>;
  const isOneTask = /^[^:]+:\d+$/.test(tasks);
  return (
    <div>
      <a href={isOneTask ? linkTo({ job, task: tasks }) : undefined} tabIndex={-1}>
        {`[${tasks}]`}
      </a>
      {rest}
    </div>
  );
}

const LineBlock = memo(function LineBlock({ job, block }: { job: string; block: Block }) {
  return (
    <div className="block">
      {block.lines.map((text, place) => (
        <Line key={place} job={job} text={text} />
      ))}
    </div>
  );
});

// Chromium drops a smooth scroll away from the end if lines are arriving, so these keys scroll at once.
function scrollUpByKey(event: KeyboardEvent<HTMLElement>): void {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const pane = event.currentTarget;
  const page = pane.clientHeight - ARROW_PIXELS;
  const distances: Record<string, number | undefined> = {
    ArrowUp: ARROW_PIXELS,
    PageUp: page,
    " ": event.shiftKey ? page : undefined,
    Home: pane.scrollHeight,
  };
  const distance = distances[event.key];
  if (distance === undefined) return;
  event.preventDefault();
  pane.scrollBy({ top: -distance });
}

// With `fromEnd`, the browser measures the scroll position from the end of the lines, so they stay
// there however they grow, are trimmed or are drawn. Only the user can move them away from it, and
// `onAtEnd` hears of that and of their return.
function Lines(props: {
  job: string;
  state: LogState;
  fromEnd: boolean;
  pane?: Ref<HTMLDivElement>;
  onAtEnd?: (atEnd: boolean) => void;
}) {
  const { job, state, fromEnd, pane, onAtEnd } = props;
  return (
    <div
      className={fromEnd ? "log from-end" : "log"}
      ref={pane}
      role="log"
      aria-live="off"
      aria-label="Output"
      tabIndex={0}
      onKeyDown={scrollUpByKey}
      onScroll={({ currentTarget }) => onAtEnd?.(currentTarget.scrollTop > -AT_END_PIXELS)}
    >
      <div>
        {state.blocks.map((block) => (
          <LineBlock key={block.id} job={job} block={block} />
        ))}
        {state.unfinished && <Line job={job} text={state.unfinished} />}
      </div>
    </div>
  );
}

// Each field has the name of its parameter in the page's URL.
function Filters({ place }: { place: Query }) {
  const form = useRef<HTMLFormElement>(null);
  const apply = (event: FormEvent) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(form.current ?? undefined)) as Query;
    goTo({ job: place.job, view: place.view ?? "", task: place.task ?? "", ...fields });
  };
  // The fields follow the URL, as after the Back button, and keep the focus while they do.
  useLayoutEffect(() => {
    for (const field of form.current?.querySelectorAll<HTMLInputElement>("[name]") ?? []) {
      if (field.type === "checkbox") field.checked = Boolean(place[field.name]);
      else field.value = place[field.name] ?? "";
    }
  }, [place]);
  const text = (name: string, label: string, example: string, size: number) => (
    <label>
      {label}
      <input name={name} placeholder="all" title={`Such as ${example}`} size={size} />
    </label>
  );
  const flag = (name: string, label: string) => (
    <label className="flag">
      <input type="checkbox" name={name} value="true" onChange={apply} />
      {label}
    </label>
  );
  return (
    <form className="filters" ref={form} onSubmit={apply}>
      <label className="grow">
        Search
        <input type="search" name="grep" placeholder="A regex, such as (?i)error" />
      </label>
      {!place.task && text("tasks", "Tasks", "worker:0-3", 11)}
      {!place.task && text("host", "Hosts", "n1,n2", 8)}
      {text("attempt", "Attempt", "0 or last", 4)}
      {text("since", "Since", "10m or 14:30", 6)}
      <label>
        Stream
        <select name="stream" onChange={apply}>
          <option value="">both</option>
          <option>stdout</option>
          <option>stderr</option>
        </select>
      </label>
      <label>
        Show
        <select name="from" onChange={apply}>
          <option value="">the end</option>
          <option value="start">the start</option>
        </select>
      </label>
      {!place.task && flag("fold", "Fold")}
      {flag("timestamps", "Times")}
      <button type="submit">Apply</button>
    </form>
  );
}

function describeLines(state: LogState, place: Query, tail?: number): string {
  if (state.trimmed) return "The earlier lines have left the page.";
  const noun = place.grep ? "matching line" : "line";
  if (state.blocks.length === 0) return `No ${noun}s${state.phase === "ended" ? "" : " so far"}.`;
  if (!tail) return "";
  return `This begins with each task's last ${tail > 1 ? `${formatCount(tail)} ${noun}s` : noun}.`;
}

// `activity` says what a feed does while its request is open.
function describe(state: LogState, lines: string, activity: string): string {
  if (state.error) return state.error instanceof LostError ? "Reconnecting…" : "";
  switch (state.phase) {
    case "opening":
      return "Reading…";
    case "full":
      return "The page holds no more. Set Since to go on from a later time.";
    case "flooded":
      return `The job prints too fast to show, so lines are skipped. ${activity}`;
    case "ended":
      return lines;
    case "reading":
      return `${lines} ${activity}`;
  }
}

function LiveLog({ job, place }: { job: JobRow; place: Query }) {
  const fromStart = place.from === "start";
  // The log must not start again as the job goes on, so these keep their first values.
  const [tasks] = useState(place.task ? 1 : job.tasks);
  const [ended] = useState(job.ended);
  const tail = fromStart ? undefined : Number(place.tail) || usualTail(place, tasks);
  const [state, setState] = useState(OPENING);
  const [atEnd, setAtEnd] = useState(true);
  const pane = useRef<HTMLDivElement>(null);
  const feed = useRef<LogFeed>();

  useEffect(() => {
    const { view: _view, from: _from, tasks: selector, ...options } = place;
    const query = {
      ...options,
      job: job.id,
      task: place.task ?? selector ?? "",
      tail: String(tail ?? ""),
      follow: tail && !ended ? "true" : "",
    };
    const opened = new LogFeed(query, tasks, setState);
    feed.current = opened;
    return () => opened.close();
  }, [job.id, place, tail, tasks, ended]);
  const paused = !fromStart && !ended && !atEnd;
  useEffect(() => {
    feed.current?.setPaused(paused);
  }, [paused]);

  const activity = fromStart || ended ? "Reading…" : paused ? "Paused." : "Following.";
  // With fewer lines than its tail, the log has all that any task has printed.
  const mayHaveMore = tail !== undefined && countLines(state.blocks) >= tail;
  const mayGrow = mayHaveMore && tail < MOST_LINES && !state.trimmed;
  return (
    <>
      {/* The job's page says when the server is lost. */}
      {!(state.error instanceof LostError) && <Problem error={state.error} />}
      <Lines job={job.id} state={state} fromEnd={!fromStart} pane={pane} onAtEnd={setAtEnd} />
      <p className="log-status">
        <span className="faint">
          {describe(state, describeLines(state, place, mayHaveMore ? tail : undefined), activity)}
        </span>{" "}
        {mayGrow && <a href={linkTo({ ...place, tail: String(4 * tail) })}>Show more</a>}{" "}
        {!atEnd && !fromStart && (
          <button type="button" onClick={() => pane.current?.scrollTo({ top: 0 })}>
            To the end
          </button>
        )}
      </p>
    </>
  );
}

function ReportedLog({ report, task }: { report: Report; task?: string }) {
  const state = useMemo(() => {
    const lines = report.log_lines.filter((line) => !task || line.startsWith(`[${task}] `));
    return { ...OPENING, blocks: withLines([], lines) };
  }, [report, task]);
  return (
    <>
      <Lines job={report.job.row.id} state={state} fromEnd />
      <p className="faint">{report.log_caption}</p>
    </>
  );
}

export function Logs({ job, place }: { job: JobRow; place: Query }) {
  // A job that seemed to have ended with its server may come back, and is then followed again.
  const [life, setLife] = useState({ ended: job.ended, returns: 0 });
  if (life.ended !== job.ended) {
    setLife({ ended: job.ended, returns: life.returns + Number(life.ended) });
  }
  if (report) return <ReportedLog report={report} task={place.task} />;
  return (
    <>
      <Filters place={place} />
      <LiveLog key={`${job.id} ${linkTo(place)} ${life.returns}`} job={job} place={place} />
    </>
  );
}
