// One service: its health and why, its rollout, its slots, its tasks and its runs.

import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { age, clock, number, sentence } from "../format.js";
import { keyOf } from "../informer.js";
import { lastLines } from "../output.js";
import { pollRunsOf } from "../runs.js";
import { hasNotJoined, tasksByOwner } from "../tasks.js";
import { card, facts, heading, labels, link, missing, problem, stateBadge } from "../widgets.js";
import { rolloutPanel } from "./rollout.js";
import { dependencies, runsPanel } from "./runs.js";
import { slotsPanel } from "./slots.js";
import { tasksPanel } from "./tasks.js";

export function serviceView(context, namespace, name) {
  const { cluster, ask, poll } = context;
  const find = () => cluster.services.find((each) => keyOf(each) === `${namespace}/${name}`);
  const path = pathOf("services", namespace, name);
  const why = poll(() => (find() ? ask(`${path}/why`, { query: { output: false } }) : null));
  const onMesh = () => [...cluster.informer.nodes.values()].some(isOnMesh);
  const address = poll(() => (find() && onMesh() ? ask(pathOf("addresses", namespace, name)) : null));
  const output = lastLines(context, namespace);
  const ownRuns = pollRunsOf(context, namespace, name);
  const runs = runsPanel(context, ownRuns);
  const rollout = rolloutPanel(context, namespace, name, find, ownRuns);
  const slots = slotsPanel(context);
  const tasks = tasksPanel(context, "Owner");
  let revision;

  function render() {
    const service = find();
    const trail = [link("Services", "services"), namespace];
    if (!service) {
      const text = `there is no service ${name} in namespace ${namespace} of this region`;
      return [missing(trail, name, text), rollout()];
    }
    const key = `${namespace}/${service.rollout.deployment}`;
    const deployment = cluster.informer.deployments.get(key);
    const latest = Math.max(service.metadata.revision, deployment?.metadata.revision ?? 0);
    if (revision !== latest) why.refresh();
    revision = latest;
    const own = cluster.informer.derived(tasksByOwner).get(service.metadata.uid) ?? [];
    return [
      heading(trail, name, stateBadge(service.status.health, cluster.stale), labels(service)),
      summary(service),
      // Findings come and go, so they sit below the buttons and cannot move them.
      rollout(),
      !cluster.stale && problem("Cannot ask why", why.error),
      findings(why.error ? [] : (why.value?.findings ?? []), namespace, output),
      cluster.informer.listedAt && slots(service, own),
      tasks("Tasks", own),
      ownRuns.value?.length > 0 && runs("Hooks and one-offs"),
      network(service, address.value, own),
    ];
  }

  return { title: name, render };
}

function summary({ metadata, spec, status }) {
  const unlessZero = (count) => count > 0 && number(count);
  return h(
    "div.summary",
    null,
    status.reason && h("p.reason", null, status.reason),
    facts([
      ["Ready", `${number(status.ready)}/${number(status.desired)}`],
      ["Running", number(status.running)],
      ["Up to date", number(status.upToDate)],
      ["Pending", unlessZero(status.pending)],
      ["Lost", unlessZero(status.lost)],
      ["Contested", unlessZero(status.contested)],
      ["Restarts", unlessZero(status.restarts)],
      ["Crash looping", unlessZero(status.crashLooping)],
      ["Mode", spec.mode],
      ["Depends on", dependencies(metadata.namespace, spec)],
      [`${sentence(status.health).slice(0, -1)} for`, status.since && age(status.since)],
    ]),
  );
}

const isOnMesh = ({ status }) => status.network?.backend === "mesh";

function network({ metadata: { name, namespace }, spec }, address, tasks) {
  const { aliases, allowFrom, join } = spec.task.network;
  const published = Object.entries(spec.task.ports)
    .filter(([, port]) => port.publish)
    .map(([to, port]) => `${port.publish}/${port.protocol} to ${to}`);
  const outside = tasks.filter(hasNotJoined).length;
  const advice = `${number(outside)} from an earlier release; tasks join as they are replaced`;
  return card(
    "Network",
    null,
    facts([
      ["Names", [name, ...aliases, `${name}.${namespace}.covey`].join(", ")],
      ["Address", address?.spec.address],
      ["Published", published.join(", ")],
      ["Allowed from", ["its own tasks", ...(allowFrom ?? [`${namespace}/*`])].join(", ")],
      ["Shared networks", join?.join(", ")],
      ["Not joined", outside > 0 && advice],
    ]),
  );
}

function findings(found, namespace, output) {
  const failure = ({ task, node, finishedAt, reason }) =>
    h(
      "p.quiet",
      { key: task },
      finishedAt && `${clock(finishedAt)} `,
      link(task, "tasks", namespace, task),
      ` on ${node}: ${reason}`,
    );
  const finding = ({ slot, text, task, failures }) =>
    h(
      "li",
      null,
      h(
        "p",
        null,
        slot !== null && h("strong", null, `Slot ${slot} `),
        text,
        " ",
        task && !failures.length && link(task, "tasks", namespace, task),
      ),
      failures.map(failure),
      task && output(task),
    );
  return (
    found.length > 0 && card("Why", null, h("ul.findings", { tabindex: 0 }, found.map(finding)))
  );
}
