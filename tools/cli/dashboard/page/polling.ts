// Keeps data fresh, but only while somebody can see it.

import { useEffect, useState } from "react";
import { LostError, report } from "./source";

const RETRY_MS = 2000;
const SLOW_ANSWER_MS = 10_000;
// A page waits this many times as long as an answer took, so that a large job is asked less often.
const PAUSE_PER_WORK = 4;

// Ends early when `signal` is aborted.
export function sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", wake);
  });
}

export async function untilVisible(signal: AbortSignal): Promise<void> {
  while (document.hidden && !signal.aborted) await sleep(250, signal);
}

export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

export interface Polled<T> {
  // The last answer. It stays while the server is lost.
  value?: T;
  error?: Error;
}

// Calls `load` again and again, and afresh when it changes. `pauseMs` gives the time between two
// calls. If it is unset, or the page is a report, one answer is enough.
export function usePolled<T>(
  load: (signal: AbortSignal) => Promise<T>,
  pauseMs?: (value: T) => number,
): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const fail = (error: Error) => {
      if (signal.aborted) return;
      setPolled(({ value }) => (error instanceof LostError ? { value, error } : { error }));
    };

    // Returns how long to wait before the next call, or nothing if there is none.
    const loadOnce = async (): Promise<number | undefined> => {
      const began = performance.now();
      const slow = setTimeout(() => fail(new LostError("it is slow to answer.")), SLOW_ANSWER_MS);
      try {
        const value = await load(signal);
        if (!signal.aborted) setPolled({ value });
        const took = Math.min(performance.now() - began, SLOW_ANSWER_MS / PAUSE_PER_WORK);
        return pauseMs && Math.max(pauseMs(value), PAUSE_PER_WORK * took);
      } catch (thrown) {
        fail(toError(thrown));
        return pauseMs || thrown instanceof LostError ? RETRY_MS : undefined;
      } finally {
        clearTimeout(slow);
      }
    };

    void (async () => {
      while (!signal.aborted) {
        const pause = await loadOnce();
        if (pause === undefined || report) return;
        await sleep(pause, signal);
        await untilVisible(signal);
      }
    })();
    return () => controller.abort();
  }, [load, pauseMs]);
  return polled;
}
