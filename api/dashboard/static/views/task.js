// One task: what happened to it, what it printed, and the others in its slot.

import { h } from "../dom.js";
import { clock } from "../format.js";
import { lastLines } from "../output.js";
import {
  finished,
  hasNotJoined,
  reasonOf,
  slotOf,
  stateOf,
  tasksByOwner,
  timeline,
  versionOf,
} from "../tasks.js";
import { ago, card, facts, heading, link, missing, ownerLink, quiet, stateBadge } from "../widgets.js";
import { logsPanel } from "./logs.js";

export function taskView(context, namespace, name) {
  const { cluster } = context;
  const { informer } = cluster;
  const find = () => informer.tasks.get(`${namespace}/${name}`);
  const logs = logsPanel(context, namespace, () => (!informer.listedAt || find()) && name);
  const output = lastLines(context, namespace);
  let lastSeen;

  function render() {
    // A task that is collected while someone reads it stays on the page.
    const task = (lastSeen = find() ?? lastSeen);
    const gone = "there is no such task; finished ones are collected after a while";
    if (!task)
      return informer.listedAt ? missing([link("Tasks", "tasks")], name, gone) : quiet("Loading…");
    const { spec, status } = task;
    const top = spec.attempt ? link("Runs", "runs") : link("Services", "services");
    const trail = [top, namespace, ownerLink(task)];
    return [
      heading(trail, name, stateBadge(stateOf(task), cluster.reportsStale || !find())),
      !find() &&
        h(
          "p.notice.warn",
          null,
          "This task has been deleted. This is the last that was seen of it.",
        ),
      h("div.summary", null, reasonOf(task) && h("p.reason", null, reasonOf(task)), about(task)),
      h(
        "div.pair",
        null,
        card("Timeline", null, h("ol.timeline", null, timeline(task).map(moment))),
        others(task),
      ),
      status.state === "failed" &&
        status.exitCode !== null &&
        card("Last output", null, output(name)),
      logs.render("Logs"),
    ];
  }

  function others(task) {
    const family = informer.derived(tasksByOwner).get(task.metadata.owner?.uid) ?? [];
    const row = (other) => {
      const { name, createdAt } = other.metadata;
      const title = other === task ? h("strong", null, name) : link(name, "tasks", namespace, name);
      const when = h("span.quiet", null, `v${other.spec.version}, `, ago(createdAt));
      return h(
        "p.inline",
        { key: name },
        stateBadge(stateOf(other), cluster.reportsStale),
        title,
        when,
      );
    };
    return card(
      "Tasks in this slot",
      null,
      family.filter((other) => slotOf(other) === slotOf(task)).map(row),
    );
  }

  return { title: name, render, drawn: logs.drawn };
}

function about(task) {
  const { spec, status, placement } = task;
  const network = finished(task) ? null : status.network;
  const hidden = status.network?.private ?? {};
  const onNode = Object.entries(placement?.ports ?? {}).filter(([name]) => !Object.hasOwn(hidden, name));
  const listed = (ports) => ports.map((port) => port.join(" ")).join(", ");
  return facts([
    ["Slot", slotOf(task)],
    ["Version", versionOf(task)],
    ["Pinned to", Object.values(status.images ?? {}).join(", ")],
    ["Node", placement && link(placement.node, "nodes", placement.node)],
    ["Desired", spec.desired],
    ["Ports", listed(onNode)],
    ["Private ports", listed(Object.entries(hidden))],
    ["Network", hasNotJoined(task) ? "not joined, until it is replaced" : network?.backend],
    ["IP", network?.address],
    ["Restarts", spec.restarts?.attempts],
    ["Exit code", status.exitCode],
  ]);
}

function moment([at, text, tone]) {
  return h(
    "li",
    { class: tone },
    h("time", { datetime: at, title: at }, clock(at)),
    h("span", null, text),
  );
}
