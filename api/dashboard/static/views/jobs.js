// Every job, those whose last run went badly first.

import { h } from "../dom.js";
import { age, byName, clock, number } from "../format.js";
import { keyOf } from "../informer.js";
import { isFailing, scheduleOf } from "../runs.js";
import { Table, labelText } from "../table.js";
import { ago, badge, heading, link, objectLink, stateBadge } from "../widgets.js";

export function sortedJobs({ jobs }) {
  const inOrder = (a, b) => isFailing(b) - isFailing(a) || byName(keyOf(a), keyOf(b));
  return [...jobs.values()].sort(inOrder);
}

export function jobsView({ cluster, redraw }) {
  const { informer } = cluster;
  const table = new Table({
    noun: "jobs",
    redraw,
    textOf: (job) => {
      const { state, reason } = job.status.lastRun ?? {};
      return [keyOf(job), state, reason, job.control.paused ? "paused" : "", ...labelText(job)];
    },
    columns: {
      Job: (job) => objectLink("jobs", job),
      Schedule: schedule,
      "Last run": (job) => lastRun(job, cluster),
      Active: ({ status }) => status.active > 0 && number(status.active),
      "Next firing": nextFiring,
      Reason: ({ status }) => status.lastRun?.reason,
    },
  });

  function whenEmpty() {
    if (!informer.listedAt) return "Loading…";
    if (cluster.storeLost) return "The store knows of none.";
    return ["There are no jobs. Add one with ", h("code", null, "covey apply -f FILE"), "."];
  }

  const render = () => [
    heading(null, "Jobs"),
    table.render("All jobs", informer.derived(sortedJobs), whenEmpty()),
  ];
  return { title: "Jobs", render };
}

export function schedule(job) {
  if (job.spec.schedule) return h("code", null, scheduleOf(job));
  return h("span.quiet", null, job.spec.trigger === "manual" ? "manual" : "on apply");
}

export function lastRun({ metadata, status: { lastRun: run } }, cluster) {
  if (!run) return h("span.quiet", null, "none yet");
  const ended = link(ago(run.finishedAt), "runs", metadata.namespace, run.name);
  return h("span.inline", null, stateBadge(run.state, cluster.runsStale), ended);
}

export function nextFiring({ spec, control, cursor: { next } }) {
  if (control.paused) return badge("paused");
  if (!spec.schedule || !next) return false;
  const now = Date.now();
  const wait = new Date(next) > now ? `in ${age(now, next)}` : `${age(next)} late`;
  const time = h("time", { datetime: next, title: next }, clock(next));
  return [time, h("span.quiet", null, ` ${wait}`)];
}
