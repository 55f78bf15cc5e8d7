// Tables of tasks: all of them, a service's, a run's, or a node's.

import { h } from "../dom.js";
import { age } from "../format.js";
import { keyOf } from "../informer.js";
import { Table } from "../table.js";
import { finished, reasonOf, slotOf, sortedTasks, stateOf, versionOf } from "../tasks.js";
import { button, heading, href, link, ownerLink, stateBadge } from "../widgets.js";

/** `implied` is the column that would say the same in every row. */
export function tasksPanel({ cluster, redraw }, implied, { withFinished = false } = {}) {
  const columns = {
    Task: ({ metadata: { namespace, name } }) =>
      h("a.name", { href: href("tasks", namespace, name) }, name),
    State: (task) => stateBadge(stateOf(task), cluster.reportsStale),
    Owner: ownerLink,
    Slot: slotOf,
    Version: versionOf,
    Node: ({ placement }) => placement && link(placement.node, "nodes", placement.node),
    Reason: reasonOf,
    Age: ({ metadata }) => metadata.createdAt && age(metadata.createdAt),
  };
  delete columns[implied];
  const textOf = (task) => [
    keyOf(task),
    stateOf(task),
    task.placement?.node,
    `v${task.spec.version}`,
    reasonOf(task),
  ];
  const table = new Table({ noun: "tasks", columns, textOf, redraw, rows: implied ? 25 : 50 });
  const toggle = () => {
    withFinished = !withFinished;
    redraw();
  };

  return (title, tasks) => {
    const current = (task) =>
      !finished(task) || (task.spec.gaveUp && task.spec.desired === "shutdown");
    const empty = cluster.informer.listedAt ? "No tasks to show." : "Loading…";
    const history = button("Show finished", toggle, { "aria-pressed": withFinished });
    return table.render(title, withFinished ? tasks : tasks.filter(current), empty, history);
  };
}

export function tasksView(context) {
  const panel = tasksPanel(context);
  const render = () => [
    heading(null, "Tasks"),
    panel("All tasks", context.cluster.informer.derived(sortedTasks)),
  ];
  return { title: "Tasks", render };
}
