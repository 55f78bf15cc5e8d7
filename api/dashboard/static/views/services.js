// Every service, the worst first, and the jobs whose last run went badly.

import { h } from "../dom.js";
import { age, number } from "../format.js";
import { keyOf } from "../informer.js";
import { isFailing } from "../runs.js";
import { Table, labelText } from "../table.js";
import { grouped } from "../tasks.js";
import {
  badge,
  card,
  heading,
  link,
  objectLink,
  styleOf,
  meter,
  rankOf,
  sign,
  stateBadge,
} from "../widgets.js";
import { lastRun, sortedJobs } from "./jobs.js";
import { phaseOf, underWay } from "./rollout.js";

const MOST_JOBS = 5;

export function servicesView({ cluster, redraw }) {
  const { informer } = cluster;
  const rollout = ({ metadata, rollout }) => {
    const deployment = informer.deployments.get(`${metadata.namespace}/${rollout.deployment}`);
    const notable = deployment && deployment.status.state !== "successful";
    return h("span.inline", null, `v${rollout.version}`, notable && badge(phaseOf(deployment)));
  };
  const table = new Table({
    noun: "services",
    redraw,
    textOf: (each) => [keyOf(each), each.status.health, each.status.reason, ...labelText(each)],
    columns: {
      Service: (service) => objectLink("services", service),
      Health: ({ status }) => stateBadge(status.health, cluster.stale),
      Ready: ({ status }) => readiness(status),
      Version: rollout,
      Restarts: ({ status }) => number(status.restarts),
      Reason: ({ status }) => status.reason,
      For: ({ status }) => status.since && age(status.since),
    },
  });

  function render() {
    const worstFirst = (a, b) => rankOf(a.status.health) - rankOf(b.status.health);
    const services = cluster.services.toSorted(worstFirst);
    const empty = [
      "There are no services. Start one with ",
      h("code", null, "covey apply -f FILE"),
      ".",
    ];
    const whenEmpty = cluster.storeLost ? "The store knows of none." : empty;
    return [
      heading(null, "Services"),
      services.length > 0 && tiles(services, cluster),
      failingJobs(cluster),
      table.render("All services", services, whenEmpty),
      arriving(cluster),
    ];
  }

  return { title: "Services", render };
}

function failingJobs(cluster) {
  const failing = cluster.informer.derived(sortedJobs).filter(isFailing);
  const row = (job) =>
    h(
      "p.inline",
      { key: keyOf(job) },
      objectLink("jobs", job),
      lastRun(job, cluster),
      job.status.lastRun.reason,
    );
  const more = failing.length - MOST_JOBS;
  const all = link(more > 0 ? `${number(more)} more` : "All jobs", "jobs");
  const rows = failing.slice(0, MOST_JOBS).map(row);
  return rows.length > 0 && card("Jobs that need attention", all, rows);
}

function readiness({ ready, desired, health }) {
  const count = h("span.count", null, `${number(ready)}/${number(desired)}`);
  return h("span.gauge", null, count, meter(ready, desired, styleOf(health)[0]));
}

function tiles(services, { informer, stale }) {
  const tile = (tone, figure, ...caption) =>
    h("li", { class: tone }, h("strong", null, figure), h("span", null, caption));
  const healths = [...grouped(services, (service) => service.status.health)].map(([health, some]) =>
    tile(styleOf(health)[0], number(some.length), sign(health), stale ? `was ${health}` : health),
  );
  const sum = (field) => number(services.reduce((total, each) => total + each.status[field], 0));
  const up = [...informer.nodes.values()].filter((node) => node.status.state === "ready").length;
  const nodes = `${number(up)}/${number(informer.nodes.size)}`;
  return h(
    "ul.tiles",
    { "aria-label": "Summary" },
    healths,
    tile(null, `${sum("ready")}/${sum("desired")}`, "replicas ready"),
    informer.listedAt && tile(up < informer.nodes.size && "bad", nodes, "nodes up"),
  );
}

/** Multi-region services that exist here only once this region's turn has come. */
function arriving({ services, informer }) {
  const known = new Set(services.map(keyOf));
  const waiting = [...informer.deployments.values()].filter(
    (each) =>
      each.spec.rollout &&
      underWay(each) &&
      !known.has(`${each.metadata.namespace}/${each.spec.service}`),
  );
  const row = ({ metadata: { namespace }, spec, status }) =>
    h("p.inline", null, link(spec.service, "services", namespace, spec.service), status.reason);
  return waiting.length > 0 && card("On their way to this region", null, waiting.map(row));
}
