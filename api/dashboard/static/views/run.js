// One run: its state and why, its slots, its tasks and their output.

import { actions } from "../actions.js";
import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { clock, number, printable } from "../format.js";
import { isActive, ofAJob, pollRuns } from "../runs.js";
import { tasksByOwner } from "../tasks.js";
import {
  badge,
  card,
  facts,
  heading,
  link,
  meter,
  missing,
  problem,
  quiet,
  stateBadge,
} from "../widgets.js";
import { logsPanel } from "./logs.js";
import { dependencies, duration, progress, runOpener } from "./runs.js";
import { tasksPanel } from "./tasks.js";

const MOST_NAMED = 20;
const DELETED = "This run has been deleted. This is the last that was seen of it.";

export function runView(context, namespace, name) {
  const { cluster, ask } = context;
  const path = pathOf("runs", namespace, name);
  const polled = pollRuns(context, () => ask(path));
  const ownTasks = () =>
    cluster.informer.derived(tasksByOwner).get(polled.value?.metadata.uid) ?? [];
  const shownTask = () => polled.value && mostTelling(polled.value, ownTasks())?.metadata.name;
  const tasks = tasksPanel(context, "Owner", { withFinished: true });
  const logs = logsPanel(context, namespace, shownTask);
  const controls = actions(context, {
    noun: "run",
    verbs: {
      cancel: {
        title: "Cancel",
        route: () => `${path}/cancel`,
        question: `Cancel ${name}?`,
        warning: () => "Its tasks are stopped, and no more of its slots start.",
      },
      retry: {
        title: "Retry",
        route: () => `${path}/retry`,
        question: `Retry ${name}?`,
        warning: ({ unsure }) => [
          "A new run takes the slots that have not succeeded.",
          unsure && " Those that are unknown may have done their work already.",
        ],
      },
    },
    onDone: runOpener(context),
  });

  function render() {
    const { value: run, error } = polled;
    const gone = error?.status === 404;
    if (!run) {
      const text = "there is no such run; old ones are deleted after a while";
      if (gone) return missing([link("Jobs", "jobs"), namespace], name, text);
      return problem("Cannot read the run", error) ?? quiet("Loading…");
    }
    const { metadata, spec, status } = run;
    const [section, title] = ofAJob(run) ? ["jobs", "Jobs"] : ["services", "Services"];
    const trail = [link(title, section), namespace, link(spec.job, section, namespace, spec.job)];
    // These only grey out what is plainly pointless. The API decides.
    const { buttons, outcome, dialog } = controls({
      id: metadata.uid,
      cancel: !gone && isActive(run) && !spec.cancelledBy,
      retry: !gone && !isActive(run) && status.state !== "succeeded" && spec.trigger !== "hook",
      unsure: status.state === "unknown" || status.unknown > 0,
    });
    return [
      heading(trail, name, stateBadge(status.state, cluster.runsStale || error)),
      gone
        ? h("p.notice.warn", null, DELETED)
        : !cluster.stale && problem("Cannot read the run", error),
      h("div.summary", null, status.reason && h("p.reason", null, status.reason), about(run)),
      card("Slots", buttons, outcome, h("div", null, slots(run)), dialog),
      status.failures.length > 0 && card("Failures", null, failures(run, ownTasks())),
      shownTask() && logs.render(`Logs of ${shownTask()}`),
      tasks("Tasks", ownTasks()),
    ];
  }

  return { title: name, render, drawn: logs.drawn };
}

/** The task that explains a failure, or else the first slot's newest that has reached a node. */
function mostTelling({ status }, tasks) {
  const placed = tasks.filter((task) => task.placement);
  const failed = status.failures.find(({ task }) => task)?.task;
  return placed.find((task) => task.metadata.name === failed) ?? placed[0];
}

/** As a shell would need it. */
function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

function about(run) {
  const { metadata, spec, status } = run;
  const command = spec.template.task.command.map(quoted).join(" ");
  return facts([
    ["Trigger", spec.trigger],
    ["Command", command && h("code", null, printable(command))],
    ["Due", clock(spec.due)],
    ["Started", status.startedAt && clock(status.startedAt)],
    [isActive(run) ? "Running for" : "Took", duration(run)],
    ["Exit code", status.exitCode],
    ["Depends on", dependencies(metadata.namespace, spec.template)],
    ["Retry of", spec.retryOf && link(spec.retryOf, "runs", metadata.namespace, spec.retryOf)],
    ["Cancelled by", spec.cancelledBy],
    ["Firings missed since", spec.missedSince && clock(spec.missedSince)],
    ["Recovered", spec.recovered && "from the nodes' records, after the store lost it"],
  ]);
}

function slots(run) {
  const { status } = run;
  if (!status.total) return quiet(isActive(run) ? "It has not begun." : "It started nothing.");
  const line = (state) => {
    const all = status.slots[state] ?? [];
    const named = all.slice(0, MOST_NAMED).join(", ") + (all.length > MOST_NAMED ? ", …" : "");
    const noun = status[state] === 1 ? "slot" : "slots";
    const which = named && h("span.quiet", null, `${noun} ${named}`);
    return status[state] > 0 && h("p.inline", null, number(status[state]), badge(state), which);
  };
  const bar = meter(status.succeeded, status.total, "good");
  return [
    h("p.progress", null, bar, h("span.quiet", null, `${progress(run)} succeeded`)),
    ["failed", "unknown", "cancelled", "running", "succeeded"].map(line),
  ];
}

function failures({ metadata: { namespace }, status }, tasks) {
  const kept = new Set(tasks.map((task) => task.metadata.name));
  const failure = ({ slot, state, reason, task, node }) =>
    h(
      "li.inline",
      { key: slot },
      h("strong", null, `Slot ${slot}`),
      badge(state),
      h("span", null, reason),
      kept.has(task) && link(task, "tasks", namespace, task),
      node && h("span.quiet", null, "on ", link(node, "nodes", node)),
    );
  return h("ul.findings", { tabindex: 0 }, status.failures.map(failure));
}
