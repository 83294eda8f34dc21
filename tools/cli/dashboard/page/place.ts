// The page's place is the part of its URL after "#", such as #job=4e71c0d4b26e&view=logs&grep=loss.

import { useMemo, useSyncExternalStore } from "react";
import type { Query } from "./source";

function subscribe(onChange: () => void): () => void {
  addEventListener("hashchange", onChange);
  return () => removeEventListener("hashchange", onChange);
}

export function usePlace(): Query {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => Object.fromEntries(new URLSearchParams(hash.slice(1))), [hash]);
}

// Empty values are left out.
export function linkTo(place: Query): string {
  const entries = Object.entries(place).filter(([, value]) => value !== "");
  return `#${String(new URLSearchParams(entries)).replaceAll("%3A", ":")}`;
}

export function goTo(place: Query): void {
  location.hash = linkTo(place);
}

// As goTo(), but the browser's Back button skips the place that is left. The page is drawn again at
// once, so a field may take its value from the place.
export function replacePlace(place: Query): void {
  history.replaceState(null, "", linkTo(place));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
