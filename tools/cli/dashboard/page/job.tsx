// A job: its heading, its verdict or hang, and below those the view that the URL names.

import { useCallback } from "react";
import type { JobView } from "./api";
import { Attempts } from "./attempts";
import { Logs } from "./logs";
import { TaskMapView } from "./map";
import {
  Facts,
  formatCount,
  formatTime,
  Painted,
  Problem,
  Section,
  State,
  TaskLink,
  useTitle,
} from "./parts";
import { linkTo } from "./place";
import { usePolled } from "./polling";
import { getJob, type Query } from "./source";
import { Stacks } from "./stacks";
import { Task } from "./task";
import { Usage } from "./usage";

// A job that has ended may still be removed, or come back with its server.
const pauseBetweenViews = (view: JobView) => (view.row.ended ? 5000 : 1000);

function OddTasks({ view }: { view: JobView }) {
  if (view.odd_tasks.length === 0) return null;
  return (
    <table className="odd" aria-label="Odd tasks">
      <tbody>
        {view.odd_tasks.map(({ task, host, state, look, why }) => (
          <tr key={task}>
            <td>
              <TaskLink job={view.row.id} task={task} />
            </td>
            <td>{host}</td>
            <td>
              <State look={look}>{state}</State>
            </td>
            <td className="wide">{why}</td>
          </tr>
        ))}
        {view.more_odd_tasks > 0 && (
          <tr className="faint">
            <td colSpan={4}>and {formatCount(view.more_odd_tasks)} more</td>
          </tr>
        )}
      </tbody>
    </table>
  );
}

function Overview({ view }: { view: JobView }) {
  return (
    <>
      <Section title="Tasks">
        <TaskMapView job={view.row.id} map={view.map} />
        <OddTasks view={view} />
      </Section>
      <Section title="Attempts">
        <Attempts view={view} />
      </Section>
      <Section title="Resources per task">
        <Usage history={view.usage} ended={view.row.ended} />
      </Section>
      {view.urls.length > 0 && (
        <Section title="Links">
          <Facts facts={view.urls} />
        </Section>
      )}
      <Section title="The run">
        <Facts facts={view.facts} />
      </Section>
      {view.notices.length > 0 && (
        <Section title="Notices">
          <Facts
            facts={view.notices.map(({ at, text }) => ({ label: formatTime(at), text, link: "" }))}
          />
        </Section>
      )}
    </>
  );
}

function Tabs({ job, place }: { job: string; place: Query }) {
  const tab = (view: string, label: string) => (
    <a
      href={linkTo({ job, view })}
      aria-current={!place.task && (place.view ?? "") === view ? "page" : undefined}
    >
      {label}
    </a>
  );
  return (
    <nav aria-label="Views of the job">
      {tab("", "Overview")}
      {tab("logs", "Logs")}
      {tab("stacks", "Stacks")}
      {place.task && (
        <a href={linkTo({ job, task: place.task })} aria-current="page">
          {place.task}
        </a>
      )}
    </nav>
  );
}

function CurrentView({ view, place }: { view: JobView; place: Query }) {
  if (place.task) return <Task key={place.task} job={view.row} place={place} />;
  if (place.view === "logs") return <Logs job={view.row} place={place} />;
  if (place.view === "stacks") return <Stacks job={view.row} task="" />;
  return <Overview view={view} />;
}

export function JobPage({ job, place }: { job: string; place: Query }) {
  const load = useCallback((signal: AbortSignal) => getJob(job, signal), [job]);
  const { value: view, error } = usePolled(load, pauseBetweenViews);
  useTitle(view ? `${view.row.name || job}: ${view.row.state}` : job);
  if (!view) return error ? <Problem error={error} /> : <p className="faint">Loading…</p>;
  const { row } = view;
  const isOverview = !place.task && !place.view;
  return (
    <>
      <Problem error={error} />
      <div className="title">
        <h1>{row.name || row.id}</h1>
        <State look={row.look}>{row.state}</State>
        <span className="faint">
          {row.name !== row.id && `${row.id} · `}started {formatTime(row.created_at)} ·{" "}
          {row.duration}
        </span>
      </div>
      {view.headline && (
        <div className="verdict" style={{ borderColor: `var(--${row.look})` }}>
          <p>{view.headline}</p>
          {isOverview && view.details && <Painted text={view.details} />}
        </div>
      )}
      <Tabs job={row.id} place={place} />
      <CurrentView view={view} place={place} />
    </>
  );
}
