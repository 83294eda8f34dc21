// The attempts on one axis of time, and where the job's time went.

import type { AttemptView, JobView, TimeSpent } from "./api";
import { Painted, Swatch } from "./parts";

const LABELS: Record<string, string> = {
  detecting: "lost to detection",
  waiting: "lost to waiting",
  restarting: "lost to restarts",
};

function describe({ kind, duration }: TimeSpent): string {
  return `${duration} ${LABELS[kind] ?? kind}`;
}

function totalSeconds(time: TimeSpent[]): number {
  return time.reduce((sum, spent) => sum + spent.seconds, 0);
}

function Attempt({ attempt, from, span }: { attempt: AttemptView; from: number; span: number }) {
  const share = (seconds: number) => `${(100 * seconds) / span}%`;
  return (
    <li>
      <span className="number">Attempt {attempt.number}</span>
      <div>
        {attempt.time.length > 0 && (
          <div className="lane" role="img" aria-label={attempt.time.map(describe).join(", ")}>
            <span style={{ width: share(attempt.begun_at - from), minWidth: 0 }} />
            {attempt.time.map((spent) => (
              <span
                key={spent.kind}
                title={describe(spent)}
                style={{ width: share(spent.seconds), background: `var(--${spent.kind})` }}
              />
            ))}
          </div>
        )}
        {attempt.details ? (
          <details>
            <summary>{attempt.summary}</summary>
            <Painted text={attempt.details} />
          </details>
        ) : (
          attempt.summary
        )}
      </div>
      <span className="number faint">{attempt.duration}</span>
    </li>
  );
}

export function Attempts({ view }: { view: JobView }) {
  const timed = view.attempts.filter((attempt) => attempt.begun_at > 0);
  const from = Math.min(...timed.map((attempt) => attempt.begun_at));
  const to = Math.max(...timed.map((attempt) => attempt.begun_at + totalSeconds(attempt.time)));
  const total = totalSeconds(view.time);
  return (
    <>
      <ul className="legend">
        {view.time.map((spent) => (
          <li key={spent.kind}>
            <Swatch colour={spent.kind} />
            {describe(spent)}{" "}
            <span className="faint">{Math.round((100 * spent.seconds) / total)}%</span>
          </li>
        ))}
      </ul>
      <ol className="attempts">
        {view.attempts.map((attempt) => (
          <Attempt key={attempt.number} attempt={attempt} from={from} span={to - from} />
        ))}
      </ol>
      <details className="host-timeline">
        <summary className="faint">Each host in the latest attempt</summary>
        <Painted text={view.host_timeline} />
      </details>
    </>
  );
}
