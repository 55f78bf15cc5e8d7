// A service's newest rollout, in this region or across several.

import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { clock, counted, number } from "../format.js";
import { lastLines } from "../output.js";
import { ago, badge, card, link, styleOf, meter, problem, quiet, stateBadge } from "../widgets.js";
import { rolloutActions } from "./rollout_actions.js";

export const underWay = ({ status }) => ["pending", "running", "blocked"].includes(status.state);

const held = ({ spec, status }) => spec.gated && !status.cleared;

export function phaseOf(deployment) {
  const { spec, status } = deployment;
  const word = phase(status.state, spec.paused, status.awaitingPromotion);
  return word === "running" && held(deployment) ? "waiting" : word;
}

function phase(state, paused, awaitingPromotion) {
  if (state !== "running" && state !== "pending") return state;
  return paused ? "paused" : awaitingPromotion ? "awaiting promotion" : state;
}

export function rolloutPanel(context, namespace, name, findService, runs) {
  const { cluster, ask, poll } = context;
  const path = pathOf("services", namespace, name);
  const deployments = () =>
    [...cluster.informer.deployments.values()].filter(
      (each) => each.metadata.namespace === namespace && each.spec.service === name,
    );
  const mayBeRegional = () => {
    const service = findService();
    if (!service) return cluster.status.value !== null;
    return (
      Boolean(service.rollout.region) ||
      deployments().some((each) => each.spec.rollout && underWay(each))
    );
  };
  // Its value is null until it has asked, and false for a service of one region.
  const regional = poll(async () => {
    try {
      return mayBeRegional() ? await ask(`${path}/regions`) : null;
    } catch (error) {
      if (error.status === 404) return false;
      throw error;
    }
  });
  const output = lastLines(context, namespace);
  const controls = rolloutActions(context, path, name, () => regional.refresh());

  function hook(deployment) {
    const { hook: name } = deployment.spec;
    const run = runs.value?.find((each) => each.metadata.name === name);
    const label = h("span.quiet", null, "Hook");
    if (!run) {
      const toCome = name && held(deployment) && underWay(deployment);
      return toCome && h("p.inline", null, label, "It has not started.");
    }
    const state = stateBadge(run.status.state, cluster.runsStale || runs.error);
    return h("p.inline", null, label, link(name, "runs", namespace, name), state);
  }

  return () => {
    const service = findService();
    const all = deployments();
    const deployment = all.find((each) => each.metadata.name === service?.rollout.deployment);
    const across = regional.value;
    const unsure = across === null && mayBeRegional();
    if (unsure && !regional.error) regional.refresh();
    if (!deployment && !across) return false;
    // Nothing is offered before it is known which regions it would act on.
    const choices = across ? regionalChoices(across) : unsure ? {} : localChoices(deployment);
    const { buttons, outcome, dialog } = controls(choices);
    const undone = all.find(
      (each) => deployment && each.status.rolledBackBy === deployment.metadata.name,
    );
    return card(
      "Rollout",
      buttons,
      outcome,
      !cluster.stale && problem("Cannot read the other regions", regional.error),
      h(
        "div",
        null,
        deployment && [local(deployment, service), hook(deployment), evidence(deployment, output)],
        undone && [rolledBack(undone), hook(undone), evidence(undone, output)],
      ),
      across && regions(across),
      dialog,
    );
  };
}

// These only grey out what is plainly pointless. The API decides.
function localChoices(deployment) {
  const { metadata, spec, status } = deployment;
  const open = underWay(deployment);
  return {
    id: metadata.name,
    promote: open && spec.canaries > 0 && !spec.promoted && !status.promoted,
    primary: open && status.awaitingPromotion && "promote",
    undo: true,
    pause: open && !spec.paused,
    resume: open && spec.paused,
  };
}

function regionalChoices({ id, underWay, regions }) {
  const reports = regions.map((row) => row.report ?? {});
  return {
    id: JSON.stringify(id),
    regions: regions.filter((row) => !row.dropped).map((row) => row.name),
    promote: underWay,
    primary: underWay && reports.some((report) => report.awaitingPromotion) && "promote",
    undo: true,
    pause: underWay && reports.some((report) => !report.paused),
    resume: underWay && reports.some((report) => report.paused),
  };
}

function local(deployment, { status: { upToDate, desired } }) {
  const { spec, status, metadata } = deployment;
  const restores = spec.rollbackTo && `, which restores version ${spec.rollbackTo}`;
  const when = status.finishedAt
    ? ["ended ", ago(status.finishedAt)]
    : ["created ", ago(metadata.createdAt)];
  const progress = `${number(upToDate)} of ${counted(desired, "slot")} up to date`;
  return [
    h(
      "p.inline",
      null,
      h("strong", null, `Version ${spec.version}`, restores),
      badge(phaseOf(deployment)),
      status.untried && badge("untried"),
      h("span", null, status.reason),
      h("span.quiet", null, when),
    ),
    underWay(deployment) &&
      !held(deployment) &&
      h("p.progress", null, meter(upToDate, desired, "busy"), h("span.quiet", null, progress)),
  ];
}

function rolledBack(deployment) {
  const { spec, status } = deployment;
  const version = h("strong", null, `Version ${spec.version} was rolled back`);
  return h("p.inline", null, version, badge(status.state), h("span", null, status.reason));
}

function evidence({ metadata, status: { failedTask } }, output) {
  if (!failedTask) return false;
  const task = link(failedTask, "tasks", metadata.namespace, failedTask);
  return [quiet("The task that failed: ", task), output(failedTask)];
}

function regions({ regions, region: here, verdict, watched, deleting }) {
  const what = deleting ? "Deletion" : "Rollout";
  return h(
    "div",
    null,
    !watched &&
      h("p.notice.warn", null, "The deployment watcher has no leader, so this is not current."),
    h(
      "ol.regions",
      { "aria-label": "Regions" },
      regions.map((row) => region(row, here)),
    ),
    verdict !== "open" && h("p.inline", null, `${what} across the regions:`, badge(verdict)),
  );
}

function region(row, here) {
  const { version, progress, reason, failedTask, rollback, paused, awaitingPromotion } =
    row.report ?? {};
  const state = row.skipped
    ? "skipped"
    : row.dropped
      ? "dropped"
      : phase(row.state, paused, awaitingPromotion);
  const heard = row.lastHeard ? ` Last heard at ${clock(row.lastHeard)}.` : "";
  const reached = progress > 0 && `, ${counted(progress, "slot")} ready`;
  return h(
    "li",
    { key: row.name, class: styleOf(row.reachable ? state : "unreachable")[0] },
    h(
      "p.inline",
      null,
      h("strong", null, row.name),
      row.name === here && h("span.quiet", null, "this region"),
    ),
    h("p.inline", null, badge(state), !row.reachable && badge("unreachable")),
    version && h("p", null, `Version ${version}`, reached),
    reason ? quiet(reason) : state === "blocked" && quiet("Done here; waits on the others."),
    rollback && quiet(`Its rollback is ${rollback}.`),
    !row.reachable && quiet(`${row.problem}.${heard}`),
    failedTask &&
      row.name !== here &&
      quiet(`That region's dashboard has the output of ${failedTask}.`),
  );
}
