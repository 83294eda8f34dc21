// One task: its facts, its stack and its log.

import { useCallback } from "react";
import type { JobRow } from "./api";
import { Logs } from "./logs";
import { Facts, Painted, Problem, Section, State } from "./parts";
import { usePolled } from "./polling";
import { getTask, LostError, type Query } from "./source";
import { Stacks } from "./stacks";

const pauseWhileLive = () => 2000;

export function Task({ job, place }: { job: JobRow; place: Query }) {
  const { task } = place;
  const load = useCallback((signal: AbortSignal) => getTask(job.id, task, signal), [job.id, task]);
  const { value: view, error } = usePolled(load, job.ended ? undefined : pauseWhileLive);
  return (
    <>
      <Section title={task}>
        {/* The job's page says when the server is lost. */}
        {!(error instanceof LostError) && <Problem error={error} />}
        {view && (
          <>
            <p>
              <State look={view.summary.look}>{view.summary.state}</State>{" "}
              {view.summary.why && <strong>· {view.summary.why}</strong>}
            </p>
            <div className="tiles">
              <Facts facts={view.facts} />
            </div>
            {view.error && <Painted text={view.error} />}
          </>
        )}
      </Section>
      {view && (
        <Section title="Stack">
          <Stacks job={job} task={task} />
        </Section>
      )}
      <Section title="Log">
        <Logs job={job} place={place} />
      </Section>
    </>
  );
}
