// The list of jobs.

import { useCallback } from "react";
import type { JobRow } from "./api";
import { formatCount, formatTime, Problem, State, useTitle } from "./parts";
import { linkTo, replacePlace } from "./place";
import { usePolled } from "./polling";
import { getJobs, type Query } from "./source";

const USUAL_LIMIT = 100;
const pauseBetweenLists = () => 2000;

function Row({ job }: { job: JobRow }) {
  return (
    <tr>
      <td>
        <a href={linkTo({ job: job.id })}>{job.name || job.id}</a>
        {job.name && job.name !== job.id && <div className="faint code">{job.id}</div>}
      </td>
      <td>
        <State look={job.look}>{job.state}</State>
        {job.restarts > 0 && (
          <div className="faint">
            {job.restarts} restart{job.restarts > 1 && "s"}
          </div>
        )}
      </td>
      <td className="wide">
        <div className="code clipped">{job.command}</div>
        <div className="faint clipped">{job.note}</div>
      </td>
      <td data-label="by">{job.user}</td>
      <td data-label="on">
        <div className="clipped">{job.hosts}</div>
      </td>
      <td className="number" data-label="tasks">
        {formatCount(job.tasks)}
      </td>
      <td className="number" data-label="started">
        {formatTime(job.created_at)}
      </td>
      <td className="number" data-label="for">
        {job.duration}
      </td>
    </tr>
  );
}

export function JobsPage({ place }: { place: Query }) {
  useTitle("Jobs");
  const search = place.search ?? "";
  const limit = Number(place.limit) || USUAL_LIMIT;
  const load = useCallback(
    (signal: AbortSignal) => getJobs(search, limit, signal),
    [search, limit],
  );
  const { value: list, error } = usePolled(load, pauseBetweenLists);
  return (
    <>
      <Problem error={error} />
      <div className="title">
        <h1>Jobs</h1>
        <input
          type="search"
          aria-label="Search jobs"
          placeholder="Search names, commands, users, hosts"
          value={search}
          onChange={(event) => replacePlace({ search: event.target.value })}
        />
      </div>
      {list?.matching === 0 && (
        <p className="faint">
          {search ? "No job matches." : "There are no jobs yet. Start one with muster run."}
        </p>
      )}
      {list && list.matching > 0 && (
        <table className="jobs">
          <thead>
            <tr>
              <th>Job</th>
              <th>State</th>
              <th>Command and result</th>
              <th>User</th>
              <th>Hosts</th>
              <th className="number">Tasks</th>
              <th className="number">Started</th>
              <th className="number">Duration</th>
            </tr>
          </thead>
          <tbody>
            {list.jobs.map((job) => (
              <Row key={job.id} job={job} />
            ))}
          </tbody>
        </table>
      )}
      {list && list.matching > list.jobs.length && (
        <p>
          These are {formatCount(list.jobs.length)} of {formatCount(list.matching)} jobs.{" "}
          <a href={linkTo({ search, limit: String(4 * limit) })}>Show more</a>
        </p>
      )}
    </>
  );
}
