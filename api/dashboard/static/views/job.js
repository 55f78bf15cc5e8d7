// One job: its schedule, its controls and its recent runs.

import { actions } from "../actions.js";
import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { pollRunsOf } from "../runs.js";
import { ago, card, facts, heading, labels, link, missing, quiet } from "../widgets.js";
import { lastRun, nextFiring, schedule } from "./jobs.js";
import { dependencies, runOpener, runsPanel } from "./runs.js";

export function jobView(context, namespace, name) {
  const { cluster } = context;
  const path = pathOf("jobs", namespace, name);
  const runs = runsPanel(context, pollRunsOf(context, namespace, name));
  const controls = actions(context, {
    noun: "job",
    verbs: {
      run: {
        title: "Run now",
        route: () => `${path}/runs`,
        body: {},
        question: `Run ${name} now?`,
        warning: () => "This starts a new run of all its slots.",
      },
      pause: { title: "Pause", route: () => `${path}/pause` },
      resume: { title: "Resume", route: () => `${path}/resume` },
    },
    onDone: runOpener(context),
  });

  function render() {
    const job = cluster.informer.jobs.get(`${namespace}/${name}`);
    const trail = [link("Jobs", "jobs"), namespace];
    if (!cluster.informer.listedAt) return quiet("Loading…");
    if (!job) return missing(trail, name, `there is no job ${name} in namespace ${namespace}`);
    const { metadata, spec, control, status } = job;
    const { buttons, outcome, dialog } = controls({
      id: `${metadata.uid} ${metadata.generation}`,
      run: true,
      pause: spec.schedule && !control.paused,
      resume: control.paused,
    });
    const success = status.lastSuccess;
    const about = facts([
      ["Schedule", schedule(job)],
      ["Next firing", nextFiring(job)],
      ["Last run", lastRun(job, cluster)],
      ["Last success", success && link(ago(success.finishedAt), "runs", namespace, success.name)],
      ["Overlap", spec.schedule?.overlap],
      ["From", spec.from && link(spec.from, "services", namespace, spec.from)],
      ["Slots", spec.mode === "global" ? "one on each node" : number(spec.count ?? 1)],
      ["Retries", spec.retries],
      ["Timeout", spec.timeout],
      ["Deadline", spec.deadline],
      ["Depends on", dependencies(namespace, spec)],
    ]);
    return [
      heading(trail, name, labels(job)),
      card("Job", buttons, outcome, h("div.compact", null, about), dialog),
      runs("Recent runs", "It has not run yet."),
    ];
  }

  return { title: name, render };
}
