// Merged stacks. Reading them makes every host work, so they are read once for each click.

import { useCallback, useState } from "react";
import type { JobRow } from "./api";
import { formatTime, Painted, Problem } from "./parts";
import { usePolled } from "./polling";
import { getStacks, report } from "./source";

function Reading({ job, task }: { job: string; task: string }) {
  const load = useCallback((signal: AbortSignal) => getStacks(job, task, signal), [job, task]);
  const { value: stacks, error } = usePolled(load);
  if (!stacks) return error ? <Problem error={error} /> : <p className="faint">Reading…</p>;
  return (
    <>
      <p className="faint">
        {stacks.read_at > 0 && `${formatTime(stacks.read_at)} · `}
        {stacks.caption}
      </p>
      {stacks.text && <Painted text={stacks.text} />}
    </>
  );
}

// An empty task means all.
export function Stacks({ job, task }: { job: JobRow; task: string }) {
  const [clicks, setClicks] = useState(0);
  return (
    <div className="stacks">
      {!job.ended && !report && (
        <button type="button" onClick={() => setClicks(clicks + 1)}>
          Read again
        </button>
      )}
      <Reading key={clicks} job={job.id} task={task} />
    </div>
  );
}
