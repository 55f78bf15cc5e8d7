// A copy of the region's tasks, nodes, deployments and jobs: listed once, then kept up by the feed.

import { sleep } from "./polling.js";

const PLURALS = { task: "tasks", node: "nodes", deployment: "deployments", job: "jobs" };
const RESET = "covey.feed.reset";
const LIST_MS = 60_000;
const STEADY_MS = 3000;
const RETRY_MS = 500;
const MOST_RETRY_MS = 8000;

export function keyOf({ metadata: { namespace, name } }) {
  return namespace ? `${namespace}/${name}` : name;
}

/** A truncated event lacks the object, which was too large for the feed. */
function needsList({ type, truncated }) {
  return type === RESET || (truncated && type.split(".")[1] in PLURALS);
}

export class Informer {
  tasks = new Map();
  nodes = new Map();
  deployments = new Map();
  jobs = new Map();
  listedAt = null;
  /** When it last had news, from an event or a list. */
  heardAt = 0;
  following = false;
  error = null;

  #api;
  #onChange;
  #listedUpTo = {};
  #position = null;
  #stream = null;
  #mustList = true;
  #derived = new Map();

  /** `onChange` gets the kinds that changed, also those that are not kept here. */
  constructor(api, signal, onChange) {
    this.#api = api;
    this.#onChange = onChange;
    // A browser opens six connections to a host, so hidden tabs must not each hold one.
    const release = () => document.hidden && this.#stream?.abort();
    document.addEventListener("visibilitychange", release, { signal });
    this.#run(signal);
  }

  /** The last commit that it knows of. Objects' revisions count the same commits. */
  get commit() {
    return Number(this.#position?.split("-")[1]);
  }

  relist() {
    this.#mustList = true;
    this.#stream?.abort();
  }

  /** `derive(informer)`, worked out once for each change. */
  derived(derive) {
    if (!this.#derived.has(derive)) this.#derived.set(derive, derive(this));
    return this.#derived.get(derive);
  }

  async #run(signal) {
    for (let failures = 0; !signal.aborted; ) {
      if (!document.hidden) {
        try {
          if (this.#mustList) await this.#list(signal);
          await this.#follow(signal, () => (failures = 0));
        } catch (error) {
          failures += 1;
          // A feed that stays broken leaves lists as the only news.
          this.#mustList ||= error.status === 410 || failures > 3;
          if (error.status !== 410 || failures > 1) this.error = error;
        }
        this.following = false;
        this.#onChange(new Set());
      }
      await sleep(Math.min(MOST_RETRY_MS, RETRY_MS * 2 ** Math.max(0, failures - 1)));
    }
  }

  async #list(signal) {
    const plurals = Object.values(PLURALS);
    const options = { signal, timeoutMs: LIST_MS };
    const lists = await Promise.all(plurals.map((plural) => this.#api.request(plural, options)));
    lists.forEach(({ items, position }, index) => {
      this[plurals[index]] = new Map(items.map((item) => [keyOf(item), item]));
      this.#listedUpTo[plurals[index]] = position;
    });
    this.#position = lists.map((list) => list.position).sort()[0];
    this.#mustList = false;
    this.listedAt = this.heardAt = Date.now();
    this.#derived.clear();
    this.#onChange(new Set());
  }

  async #follow(signal, onSteady) {
    const began = Date.now();
    const stream = (this.#stream = new AbortController());
    try {
      const either = AbortSignal.any([signal, stream.signal]);
      for await (const events of this.#api.events(this.#position, either)) {
        // A stream that opens and then fails is still a failure.
        if (Date.now() - began > STEADY_MS) onSteady();
        this.following = true;
        this.error = null;
        if (events.some(needsList)) return this.relist();
        this.#onChange(new Set(events.map((event) => this.#apply(event))));
      }
    } catch (error) {
      if (!stream.signal.aborted) throw error;
    }
  }

  #apply({ type, sequence, data }) {
    const [, kind, change] = type.toLowerCase().split(".");
    const plural = PLURALS[kind];
    this.#position = sequence;
    this.heardAt = Date.now();
    // The feed resumes from the oldest list, so a newer one may hold this change already.
    if (plural && sequence > this.#listedUpTo[plural]) {
      if (change === "deleted") this[plural].delete(keyOf(data));
      else this[plural].set(keyOf(data), data);
      this.#derived.clear();
    }
    return kind;
  }
}
