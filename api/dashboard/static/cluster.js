// What the page knows of the region, and how far that can be trusted.
//
// Services come from /v1/status and never from events: only the API's answer says "unknown" when
// the controllers that vouch for a stored health are gone.

import { Mirror } from "./mirror.js";
import { Poll } from "./polling.js";

const STALE_MS = 15_000;

export class Cluster {
  /** A change that /v1/status has shown, and since when the feed owes news of it. */
  #owed = null;

  constructor(api, signal, onChange) {
    this.status = new Poll(() => this.#askStatus(api, signal), signal, onChange);
    this.mirror = new Mirror(api, signal, (kinds) => {
      if (kinds.has("service") || kinds.has("region")) this.status.hurry();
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

  /** Whether verdicts are old news. The age covers a laptop that has just woken. */
  get stale() {
    const { error, answeredAt } = this.status;
    return Boolean(error) || (answeredAt !== null && Date.now() - answeredAt > STALE_MS);
  }

  /** The same for tasks and nodes, which also depend on the dispatcher and on the feed. */
  get reportsStale() {
    return this.stale || Boolean(this.mirror.error) || this.leaderless.includes("dispatcher");
  }

  async #askStatus(api, signal) {
    const status = await api.request("status", { signal });
    const revisions = status.items.map((service) => service.metadata.revision);
    this.#checkFeed(revisions.reduce((a, b) => Math.max(a, b), 0));
    return status;
  }

  /** `revision` is a commit that is known to have made an event. */
  #checkFeed(revision) {
    const { mirror } = this;
    if (mirror.heardAt > mirror.listedAt) this.feedStalled = false;
    // A deletion or a rewound store can take away what was owed.
    const owed =
      this.#owed && mirror.commit < this.#owed.revision && this.#owed.revision <= revision;
    if (!owed || !mirror.following) {
      this.#owed = { revision, since: Date.now() };
    } else if (Date.now() - this.#owed.since > STALE_MS) {
      this.feedStalled = true;
    }
    const silent = this.feedStalled || this.leaderless.includes("relay");
    if (silent && mirror.following && Date.now() - mirror.listedAt > STALE_MS) mirror.relist();
  }
}
