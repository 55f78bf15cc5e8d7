// Saying plainly when the page, or the cluster behind it, cannot be trusted.

import { WITHOUT_LEADER } from "./controllers.js"; // The API makes it from its registry.
import { h } from "./dom.js";
import { clock, counted, sentence } from "./format.js";
import { grouped } from "./tasks.js";

const ALARMS = {
  "other-store": ["bad", "The store may have lost its data."],
  "stray-agents": ["warn", "Unknown agents."],
  "all-silent": ["bad", "The nodes are not heard."],
  cloned: ["bad", "Two machines claim to be one node."],
  "disk-full": ["warn", "A disk is full."],
  unreachable: ["bad", "Nodes cannot reach each other."],
  "off-mesh": ["bad", "A node is off the mesh."],
  "no-mesh": ["warn", "There is no mesh."],
  "network-fault": ["bad", "The network has a fault."],
  "network-warning": ["warn", "The network needs attention."],
  "address-range": ["bad", "An address range has run out."],
};
const OF_ONE_NODE = ["cloned", "disk-full"];

/** The tone and the word for the header. */
export function liveness(cluster) {
  const { status, informer } = cluster;
  if (status.error) return ["bad", "Disconnected"];
  if (cluster.stale) return ["bad", "Stale"];
  if (informer.error || cluster.feedStalled || cluster.leaderless.includes("relay")) {
    return ["warn", "Delayed"];
  }
  return status.value && informer.following ? ["good", "Live"] : ["idle", "Connecting"];
}

export function notices(cluster) {
  const { value, error, answeredAt } = cluster.status;
  // A time and not an age, or a screen reader would read it out every second.
  const asOf = answeredAt ? `This page shows how things stood at ${clock(answeredAt)}. ` : "";
  if (error) return [notice("bad", "Disconnected.", `${sentence(error.message)} ${asOf}Retrying.`)];
  if (cluster.stale) return [notice("bad", "Stale.", `${asOf}Waiting for the API.`)];
  return [
    leaders(cluster.leaderless),
    [...grouped(value?.alarms ?? [], ({ type }) => type)].map(alarm),
    feed(cluster),
    (value?.unreachable ?? []).map(region),
  ];
}

function notice(tone, lead, text) {
  return h("p.notice", { key: lead, class: tone }, h("strong", null, lead), " ", text);
}

function leaders(names) {
  if (!names.length) return false;
  const effects = names.map((name) => WITHOUT_LEADER[name]).filter(Boolean);
  const text = effects.length ? sentence(effects.join("; ")) : "";
  return notice("bad", `No leader for ${names.join(", ")}.`, text);
}

/** One banner for each type, however many nodes have it. */
function alarm([type, [first, ...others]]) {
  const [tone, lead] = ALARMS[type];
  let more = others.length ? ` The same goes for ${counted(others.length, "more node")}.` : "";
  if (more && !OF_ONE_NODE.includes(type)) more = " `covey network check` lists the others.";
  return notice(tone, lead, first.message + more);
}

function feed({ informer, feedStalled }) {
  if (!informer.error && !feedStalled) return false;
  const cause = informer.error ? sentence(informer.error.message) : "The event feed is behind.";
  const asOf = informer.heardAt ? ` They are as of ${clock(informer.heardAt)}.` : "";
  return notice(
    "warn",
    "Tasks, nodes, rollouts and jobs are not live.",
    `${cause}${asOf} Health is current.`,
  );
}

function region({ metadata, status }) {
  const heard = status.lastHeard ? ` Last heard at ${clock(status.lastHeard)}.` : "";
  return notice("warn", `Region ${metadata.name} is unreachable.`, sentence(status.reason) + heard);
}
