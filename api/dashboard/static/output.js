// The last lines of failed tasks. They are on the nodes, so they are asked for sparingly.

import { pathOf } from "./api.js";
import { h } from "./dom.js";
import { output, quiet } from "./widgets.js";

const KEEP_MS = 15_000;
const KEPT = 100;

/** Returns a function that draws a task's last lines, and fetches them when it lacks them. */
export function lastLines({ ask, redraw }, namespace) {
  const known = new Map();

  async function fetchInto(entry, task) {
    entry.staleAt = Infinity;
    try {
      entry.lines = await ask(`${pathOf("tasks", namespace, task)}/last-lines`);
    } catch (error) {
      const gone = error.status === 404;
      const why = gone ? "is gone: the task was collected" : `cannot be shown: ${error.message}`;
      entry.lines = { outputProblem: `The output of ${task} ${why}.` };
    }
    entry.staleAt = Date.now() + KEEP_MS;
    redraw();
  }

  return (task) => {
    const entry = known.get(task) ?? { lines: {}, staleAt: 0 };
    // Those drawn last are last in the map, so a crash loop's oldest are dropped first.
    known.delete(task);
    known.set(task, entry);
    if (known.size > KEPT) known.delete(known.keys().next().value);
    if (entry.staleAt <= Date.now()) fetchInto(entry, task);
    const { stdout, stderr, check, sidecar, outputProblem } = entry.lines;
    const whose = sidecar ? ` from ${sidecar}` : "";
    const stream = (name, text) => text && [quiet(`Last lines of ${name}${whose}`), output(text)];
    return h(
      "div",
      { key: task },
      outputProblem && quiet(outputProblem),
      stream("stdout", stdout),
      stream("stderr", stderr),
      stream("the failed check", check),
    );
  };
}
