// Reading tasks: their state in a word, the slots that they fill, and what they hold on nodes.

import { byName } from "./format.js";

const FINAL = new Set(["completed", "failed", "stopped", "orphaned"]);

export const finished = (task) => FINAL.has(task.status.state);
export const slotOf = (task) => task.spec.slot ?? task.spec.node;
export const hasNotJoined = ({ status }) => status.state === "running" && !status.network;
const wanted = (task) => task.spec.desired === "running" || task.spec.desired === "standby";
/** It is placed and prepared while the task that it replaces runs on. */
const staged = ({ spec }) => Boolean(spec.replaces) && spec.desired === "standby";

export function versionOf(task) {
  return `v${task.spec.version}${task.spec.surge && !staged(task) ? " surge" : ""}`;
}

export function stateOf(task) {
  const { state, lost, ready } = task.status;
  if (finished(task)) return state;
  if (lost) return "lost";
  if (!wanted(task)) return "stopping";
  if (staged(task)) return "staged";
  if (state === "running" && task.spec.attempt) return state; // A run's task gets no traffic.
  if (state === "running") return ready ? "ready" : "not ready";
  if (task.spec.desired === "standby" && task.spec.restarts?.streak) return "restarting";
  return state === "assigned" ? "starting" : state;
}

export function reasonOf(task) {
  const { spec, status } = task;
  if (!status.reason && staged(task) && !finished(task)) {
    return status.prepared
      ? "it starts once the task that it replaces has stopped"
      : "the task that it replaces runs on until this one is placed and prepared";
  }
  const lastFailure = !status.ready && spec.restarts?.lastFailure;
  return (
    status.reason || spec.retiredBecause || (lastFailure ? `last failure: ${lastFailure}` : "")
  );
}

export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** By service and slot, the newest of a slot first. */
export function sortedTasks({ tasks }) {
  const services = grouped(
    tasks.values(),
    ({ metadata, spec }) => `${metadata.namespace}/${spec.service} ${metadata.owner?.kind}`,
  );
  const inOrder = (a, b) => compareSlots(slotOf(a), slotOf(b)) || b.spec.epoch - a.spec.epoch;
  return [...services.keys()].sort(byName).flatMap((key) => services.get(key).sort(inOrder));
}

/** By the service's uid, which tells it from a deleted namesake. */
export function tasksByOwner(informer) {
  return grouped(informer.derived(sortedTasks), (task) => task.metadata.owner?.uid);
}

/** A task holds its share until it has finished, wanted or not, lost or not. */
export function useByNode({ tasks }) {
  const use = new Map();
  const holders = [...tasks.values()].filter((task) => task.placement && !finished(task));
  // A task and the one that is staged behind it never run at once, so the larger counts.
  const pairOf = ({ metadata, spec, placement }) =>
    `${placement.node} ${spec.replaces ?? metadata.uid}`;
  for (const pair of grouped(holders, pairOf).values()) {
    const { node } = pair[0].placement;
    const sum = use.get(node) ?? { tasks: 0, cpu: 0, memory: 0, disk: 0 };
    sum.tasks += pair.length;
    for (const resource of ["cpu", "memory", "disk"]) {
      sum[resource] += Math.max(...pair.map((task) => task.placement[resource]));
    }
    use.set(node, sum);
  }
  return use;
}

/** Each slot with the `task` that stands for it, and the `surge` task that runs beside that. */
export function slotsOf(service, tasks) {
  const occupants = grouped(tasks, slotOf);
  const replicas = service.spec.replicas ?? 0;
  for (let slot = 1; slot <= replicas; slot++) if (!occupants.has(slot)) occupants.set(slot, []);
  const slots = [...occupants].map(([slot, inIt]) => describeSlot(slot, inIt));
  return slots
    .filter(({ slot, task }) => task || slot <= replicas)
    .sort((a, b) => compareSlots(a.slot, b.slot));
}

function describeSlot(slot, tasks) {
  const main = tasks.find((task) => wanted(task) && !task.spec.surge);
  const surge = tasks.find((task) => wanted(task) && task.spec.surge);
  const leaving = tasks.filter((task) => !wanted(task) && !finished(task));
  const gaveUp = tasks.find((task) => task.spec.gaveUp && task.spec.desired === "shutdown");
  const lost = leaving.find((task) => task.status.lost && !task.spec.replaces);
  const running = main?.status.state === "running";
  const task = (!running && lost) || main || surge || gaveUp || leaving[0];
  const state = !task ? "empty" : task === gaveUp ? "gave up" : stateOf(task);
  return { slot, task, state, surge: surge === task ? undefined : surge };
}

function compareSlots(a, b) {
  return typeof a === "number" && typeof b === "number" ? a - b : byName(String(a), String(b));
}

export function timeline({ metadata, spec, status, placement }) {
  const because = (event, reason) => (reason ? `${event}: ${reason}` : event);
  // A task that was retired while it waited never reached the end of its delay.
  const cutShort = spec.retiredAt && new Date(spec.retiredAt) < new Date(spec.notBefore);
  const events = [
    [metadata.createdAt, "created"],
    [!cutShort && spec.notBefore, "restart delay ends"],
    [placement?.at, `assigned to ${placement?.node}`],
    [status.startedAt, status.pid ? `started, pid ${status.pid}` : "started"],
    [!spec.attempt && status.readyAt, "ready", "good"],
    [spec.editedAt, `updated in place to version ${spec.version}`],
    [status.unreadyAt, "no longer ready", "warn"],
    [status.lostAt, "lost: its node went silent", "bad"],
    [status.finishedAt, because(status.state, status.reason), status.state === "failed" && "bad"],
    [spec.retiredAt, because("no longer wanted", spec.retiredBecause)],
  ];
  return events.filter(([at]) => at).sort(([a], [b]) => new Date(a) - new Date(b));
}
