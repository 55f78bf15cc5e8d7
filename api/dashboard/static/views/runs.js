// A table of runs, and the pieces that the pages of jobs, runs and services share.

import { h } from "../dom.js";
import { age, clock, number } from "../format.js";
import { Table } from "../table.js";
import { href, link, problem, stateBadge } from "../widgets.js";

/** `polled` is from `pollRunsOf`. */
export function runsPanel({ cluster, redraw }, polled) {
  const table = new Table({
    noun: "runs",
    redraw,
    rows: 25,
    textOf: (run) => [run.metadata.name, run.spec.trigger, run.status.state, run.status.reason],
    columns: {
      Run: ({ metadata: { namespace, name } }) =>
        h("a.name", { href: href("runs", namespace, name) }, name),
      State: ({ status }) => stateBadge(status.state, cluster.runsStale || polled.error),
      Trigger: ({ spec }) => spec.trigger,
      Due: ({ spec }) => clock(spec.due),
      Succeeded: progress,
      Took: duration,
      Reason: ({ status }) => status.reason,
    },
  });
  return (title, whenEmpty) => [
    !cluster.stale && problem("Cannot list the runs", polled.error),
    table.render(title, polled.value ?? [], polled.value ? whenEmpty : "Loading…"),
  ];
}

export function progress({ status: { succeeded, total } }) {
  return total > 0 && `${number(succeeded)}/${number(total)}`;
}

export function duration({ status: { startedAt, finishedAt } }) {
  return startedAt && age(startedAt, finishedAt ?? Date.now());
}

export function dependencies(namespace, { dependsOn }) {
  const one = ([name, condition], index) => [
    index > 0 && ", ",
    link(name, condition === "completed" ? "jobs" : "services", namespace, name),
    ` ${condition}`,
  ];
  const entries = Object.entries(dependsOn);
  return entries.length > 0 && entries.map(one);
}

/** Goes to the run that the API has answered with, unless the page has been left meanwhile. */
export function runOpener({ signal }) {
  return (answer) => {
    if (answer?.kind !== "Run" || signal.aborted) return;
    location.hash = href("runs", answer.metadata.namespace, answer.metadata.name);
  };
}
