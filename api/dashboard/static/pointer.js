// A browser drops a click whose target moves between the press and the release.

// A release can go unseen, as behind a context menu, and the page must not stay frozen.
const LONGEST_PRESS_MS = 2000;

/** Gives a function that says whether a click is under way. */
export function watchPresses(signal) {
  let pressedAt = -Infinity;
  const on = (type, listener) => addEventListener(type, listener, { signal, capture: true });
  on("pointerdown", () => (pressedAt = Date.now()));
  // A key can click or navigate during a press, and what it does must be drawn at once.
  for (const type of ["pointerup", "pointercancel", "click", "hashchange"]) {
    on(type, () => (pressedAt = -Infinity));
  }
  return () => Date.now() - pressedAt < LONGEST_PRESS_MS;
}
