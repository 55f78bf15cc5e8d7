// Nodes, and how much of each its tasks have reserved.

import { h } from "../dom.js";
import { byName, clock, cores, number, size } from "../format.js";
import { Table, labelText } from "../table.js";
import { sortedTasks, useByNode } from "../tasks.js";
import {
  ago,
  badge,
  card,
  facts,
  heading,
  href,
  labels,
  link,
  meter,
  missing,
  quiet,
  rankOf,
  stateBadge,
} from "../widgets.js";
import { tasksPanel } from "./tasks.js";

const NEARLY_FULL = 0.9;

const useOf = (informer, node, what) =>
  informer.derived(useByNode).get(node.metadata.name)?.[what] ?? 0;

function gauge(informer, node, resource) {
  const [used, capacity] = [useOf(informer, node, resource), node.status.capacity[resource]];
  const show = resource === "cpu" ? cores : size;
  const tone = used > capacity * NEARLY_FULL ? "warn" : "busy";
  return h(
    "span.gauge",
    null,
    h("span.count", null, `${show(used)} of ${show(capacity)}`),
    meter(used, capacity, tone),
  );
}

function nodeState({ spec, status }, stale) {
  return h(
    "span.inline",
    null,
    stateBadge(status.state, stale),
    spec.availability !== "active" && badge(spec.availability),
    status.conditions.map(({ type }) => badge(type)),
  );
}

function statesOf({ spec, status }) {
  return [status.state, spec.availability, ...status.conditions.map(({ type }) => type)];
}

function sortedNodes({ nodes }) {
  const rank = (node) => Math.min(...statesOf(node).map(rankOf));
  return [...nodes.values()].sort(
    (a, b) => rank(a) - rank(b) || byName(a.metadata.name, b.metadata.name),
  );
}

export function nodesView({ cluster, redraw }) {
  const { informer } = cluster;
  const table = new Table({
    noun: "nodes",
    redraw,
    textOf: (node) => [node.metadata.name, ...statesOf(node), node.status.address, ...labelText(node)],
    columns: {
      Node: ({ metadata: { name } }) => h("a.name", { href: href("nodes", name) }, name),
      State: (node) => nodeState(node, cluster.reportsStale),
      Tasks: (node) => number(useOf(informer, node, "tasks")),
      CPU: (node) => gauge(informer, node, "cpu"),
      Memory: (node) => gauge(informer, node, "memory"),
      Disk: (node) => gauge(informer, node, "disk"),
      Labels: labels,
    },
  });
  const render = () => [
    heading(null, "Nodes"),
    table.render(
      "All nodes",
      informer.derived(sortedNodes),
      informer.listedAt ? "No node has joined." : "Loading…",
    ),
    quiet("CPU, memory and disk are what tasks have reserved, not what they consume."),
  ];
  return { title: "Nodes", render };
}

export function nodeView(context, name) {
  const { cluster } = context;
  const { informer } = cluster;
  const tasks = tasksPanel(context, "Node");

  function render() {
    const node = informer.nodes.get(name);
    const trail = [link("Nodes", "nodes")];
    if (!node)
      return informer.listedAt ? missing(trail, name, "there is no such node") : quiet("Loading…");
    const { spec, status } = node;
    const about = facts([
      ["Address", status.address],
      ["Network", status.network?.backend],
      ["Subnet", status.network?.subnet],
      ["System", `${status.os}/${status.arch}`],
      ["Drivers", status.drivers.join(", ")],
      ["Allows", status.allows.join(", ")],
      ["In this state since", status.since && clock(status.since)],
      ["Last heard", status.state === "down" && ago(status.lastHeard)],
      ["Drain deadline", spec.drainBy && clock(spec.drainBy)],
    ]);
    const troubles = [
      ...status.conditions.map(({ message }) => message),
      ...Object.values(status.driverProblems),
      ...[status.network?.problem, ...(status.network?.faults ?? [])].filter(Boolean),
      ...(status.network?.warnings ?? []),
    ];
    const resources = Object.entries({ CPU: "cpu", Memory: "memory", Disk: "disk" });
    return [
      heading(trail, name, nodeState(node, cluster.reportsStale), labels(node)),
      h("div.summary", null, troubles.map((text) => h("p.reason", null, text)), about),
      card(
        "Reserved",
        null,
        facts(resources.map(([title, resource]) => [title, gauge(informer, node, resource)])),
      ),
      tasks(
        "Tasks",
        informer.derived(sortedTasks).filter((task) => task.placement?.node === name),
      ),
    ];
  }

  return { title: name, render };
}
