// What the page knows of the region, and how far that can be trusted.
//
// Services come from /v1/status and never from events: only the API's answer says "unknown" when
// the controllers that keep a stored health current are gone.

import { Informer } from "./informer.js";
import { Poll } from "./polling.js";

const STALE_MS = 15_000;

/** It dispatches "run" when the feed has news of any run. */
export class Cluster extends EventTarget {
  /** A change that /v1/status has shown, and since when the feed owes news of it. */
  #owed = null;
  /** Those that this token may list. They are asked for once. */
  kinds = [];

  constructor(api, signal, onChange) {
    super();
    this.status = new Poll(() => this.#askStatus(api, signal), signal, onChange);
    this.informer = new Informer(api, signal, (kinds) => {
      if (kinds.has("service") || kinds.has("region")) this.status.refresh();
      if (kinds.has("run")) this.dispatchEvent(new Event("run"));
      onChange();
    });
    /** The feed is connected, but has been caught not delivering. */
    this.feedStalled = false;
  }

  get services() {
    return this.status.value?.items ?? [];
  }

  get leaderless() {
    const controllers = this.status.value?.controllers ?? [];
    return controllers.filter((each) => !each.hasLeader).map((each) => each.name);
  }

  /** Whether the health that is shown is stale. The age covers a laptop that has just woken. */
  get stale() {
    const { error, answeredAt } = this.status;
    return Boolean(error) || (answeredAt !== null && Date.now() - answeredAt > STALE_MS);
  }

  /** The same for tasks and nodes, which also depend on the dispatcher and on the feed. */
  get reportsStale() {
    return this.stale || Boolean(this.informer.error) || this.leaderless.includes("dispatcher");
  }

  /** The same for jobs and runs. */
  get runsStale() {
    return this.reportsStale || this.leaderless.includes("job-orchestrator");
  }

  get storeLost() {
    return this.status.value.alarms.some(({ type }) => type === "other-store");
  }

  async #askStatus(api, signal) {
    if (!this.kinds.length) this.kinds = (await api.request("kinds", { signal })).items;
    const status = await api.request("status", { signal });
    const revisions = status.items.map((service) => service.metadata.revision);
    this.#checkFeed(revisions.reduce((a, b) => Math.max(a, b), 0));
    return status;
  }

  /** `revision` is a commit that is known to have made an event. */
  #checkFeed(revision) {
    const { informer } = this;
    if (informer.heardAt > informer.listedAt) this.feedStalled = false;
    // A deletion or a rewound store can take away what was owed.
    const owed =
      this.#owed && informer.commit < this.#owed.revision && this.#owed.revision <= revision;
    if (!owed || !informer.following) {
      this.#owed = { revision, since: Date.now() };
    } else if (Date.now() - this.#owed.since > STALE_MS) {
      this.feedStalled = true;
    }
    const silent = this.feedStalled || this.leaderless.includes("relay");
    const old = Date.now() - informer.listedAt > STALE_MS;
    if (silent && informer.following && old) informer.relist();
  }
}
