// The small pieces that several views share. Users' text only ever becomes a text node.

import { type ReactNode, useEffect, useSyncExternalStore } from "react";
import type { Fact, Look } from "./api";
import { linkTo } from "./place";
import { LostError } from "./source";

export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}

// Shows the date only if it is not today's.
export function formatTime(seconds: number): string {
  const time = new Date(seconds * 1000);
  const clock = time.toLocaleTimeString("en-GB");
  if (time.toDateString() === new Date().toDateString()) return clock;
  return `${time.toLocaleDateString("sv")} ${clock}`;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Muster`;
  }, [title]);
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
function onSchemeChange(onChange: () => void): () => void {
  darkScheme.addEventListener("change", onChange);
  return () => darkScheme.removeEventListener("change", onChange);
}

function readColour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}
const colourReaders = [(name: string) => readColour(name), (name: string) => readColour(name)];

// Returns a function that reads a colour of style.css, for a canvas. It is another function when
// the scheme changes, so that whatever depends on it is drawn again.
export function useColours(): (name: string) => string {
  const dark = useSyncExternalStore(onSchemeChange, () => darkScheme.matches);
  return colourReaders[Number(dark)];
}

export function Swatch({ colour }: { colour: string }) {
  return <span className="swatch" style={{ background: `var(--${colour})` }} />;
}

export function State({ look, children }: { look: Look; children: ReactNode }) {
  return (
    <span className="state">
      <Swatch colour={look} />
      {children}
    </span>
  );
}

export function TaskLink({ job, task }: { job: string; task: string }) {
  return <a href={linkTo({ job, task })}>{task}</a>;
}

// These are the codes of client/report/style.cc.
const TONES: Record<string, string> = {
  "1": "strong",
  "2": "faint",
  "32": "good",
  "33": "warning",
  "1;31": "bad",
};

// A deeper indent would leave no room in a narrow window.
const MOST_INDENT = 12;

// What does not fit the window goes on to the right of where the line's text began.
function PaintedLine({ line }: { line: string }) {
  const [plain, ...runs] = line.split("\x1b[");
  const text = plain + runs.map((run) => run.slice(run.indexOf("m") + 1)).join("");
  const indent = Math.min(text.search(/[^ |]|$/), MOST_INDENT) + 2;
  // A long path at the start would otherwise move down as a whole, and leave its first line empty.
  const wordBreak = /^[ |]*(File )?\S{30}/.test(text) ? "break-all" : "normal";
  return (
    <span
      className="line"
      style={{ paddingLeft: `${indent}ch`, textIndent: `-${indent}ch`, wordBreak }}
    >
      {plain}
      {runs.map((run, place) => {
        const end = run.indexOf("m");
        return (
          <span key={place} className={TONES[run.slice(0, end)]}>
            {run.slice(end + 1)}
          </span>
        );
      })}
      {"\n"}
    </span>
  );
}

// Shows what a command would print on a terminal. Escape sequences in users' text were spelled out
// by the server, so the only real ones are its own colours.
export function Painted({ text }: { text: string }) {
  const lines = text.replace(/^\n+|\n+$/g, "").split("\n");
  return (
    <pre tabIndex={0}>
      {lines.map((line, place) => (
        <PaintedLine key={place} line={line} />
      ))}
    </pre>
  );
}

export function Facts({ facts }: { facts: Fact[] }) {
  return (
    <dl>
      {facts.map(({ label, text, link }, place) => (
        <div key={place}>
          <dt>{label}</dt>
          <dd>
            {link ? (
              <a href={link} target="_blank" rel="noreferrer">
                {text}
              </a>
            ) : (
              text
            )}
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function Problem({ error }: { error?: Error }) {
  if (!error) return null;
  if (!(error instanceof LostError)) {
    return (
      <p className="problem" role="alert">
        {error.message}
      </p>
    );
  }
  return (
    <p className="problem lost" role="alert">
      <strong>Lost the server:</strong> {error.message}
      <span className="faint"> The page keeps trying, and shows what it knew last.</span>
    </p>
  );
}
