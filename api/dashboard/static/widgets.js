// The pieces that several views share.

import { h } from "./dom.js";
import { age, number, printable, sentence } from "./format.js";

// Every state has a sign as well as a colour. They are listed worst first.
const STYLES = {
  down: ["bad", "✕"],
  failed: ["bad", "✕"],
  "gave up": ["bad", "⊘"],
  unsuccessful: ["bad", "✕"],
  missed: ["bad", "⊘"],
  lost: ["bad", "?"],
  unreachable: ["bad", "?"],
  cloned: ["bad", "⧉"],
  "disk-full": ["warn", "■"],
  degraded: ["warn", "▲"],
  unknown: ["warn", "?"],
  orphaned: ["warn", "⊗"],
  restarting: ["warn", "↻"],
  "not ready": ["warn", "▲"],
  pending: ["idle", "○"],
  waiting: ["idle", "○"],
  staged: ["idle", "◇"],
  paused: ["warn", "‖"],
  cordoned: ["warn", "‖"],
  draining: ["warn", "▼"],
  "awaiting promotion": ["warn", "◆"],
  progressing: ["busy", "◐"],
  starting: ["busy", "◐"],
  running: ["busy", "◐"],
  blocked: ["busy", "■"],
  stopping: ["idle", "▼"],
  empty: ["idle", "·"],
  healthy: ["good", "✓"],
  ready: ["good", "✓"],
  successful: ["good", "✓"],
  succeeded: ["good", "✓"],
};
const RANKS = new Map(Object.keys(STYLES).map((state, rank) => [state, rank]));

export const styleOf = (state) => STYLES[state] ?? ["idle", "–"];
export const rankOf = (state) => RANKS.get(state) ?? RANKS.size;
export const sign = (state) => h("span.sign", { "aria-hidden": true }, styleOf(state)[1]);

export function badge(state) {
  return h("span.badge", { class: styleOf(state)[0] }, sign(state), state);
}

/** A stale status is never shown as healthy. */
export function stateBadge(state, stale) {
  return stale ? h("span.badge.idle", null, sign("unknown"), `was ${state}`) : badge(state);
}

export function href(...steps) {
  return `#/${steps.map(encodeURIComponent).join("/")}`;
}

export const link = (text, ...steps) => h("a", { href: href(...steps) }, text);
export const quiet = (...text) => h("p.quiet", null, text);
export const output = (text) => h("pre.output", { tabindex: 0 }, printable(text));
export const ago = (time) => time && h("time", { datetime: time, title: time }, `${age(time)} ago`);

export function qualified({ metadata: { namespace, name } }) {
  return [namespace && namespace !== "default" && h("span.quiet", null, `${namespace}/`), name];
}

export function objectLink(plural, object) {
  const { namespace, name } = object.metadata;
  return h("a.name", { href: href(plural, namespace, name) }, qualified(object));
}

const OWNERS_PAGES = { Service: "services", Run: "runs" };

export function ownerLink({ metadata: { namespace, owner }, spec: { service: name } }) {
  const kind = owner?.kind ?? "Service";
  return kind in OWNERS_PAGES ? link(name, OWNERS_PAGES[kind], namespace, name) : `${kind}/${name}`;
}

export function problem(what, error) {
  return error && h("p.notice.bad", { role: "alert" }, `${what}: ${error.message}`);
}

export function meter(part, whole, tone) {
  const share = whole ? Math.min(1, part / whole) : 0;
  return h("span.meter", { class: tone, "aria-hidden": true, "--share": share.toFixed(3) });
}

export function labels({ metadata }) {
  const pairs = Object.entries(metadata.labels);
  const label = ([key, value]) => h("bdi.label", null, printable(`${key}=${value}`));
  return pairs.length > 0 && h("span.labels", null, pairs.map(label));
}

export function heading(trail, title, ...beside) {
  return h(
    "div.heading",
    null,
    trail &&
      h(
        "p.trail",
        null,
        trail.map((step) => [step, " / "]),
      ),
    h("h1", { tabindex: -1 }, title),
    beside,
  );
}

export function card(title, beside, ...body) {
  const header = h("div.card-header", null, h("h2", null, title), beside);
  return h("section.card", { key: title, "aria-label": title }, header, body);
}

export function facts(pairs) {
  const fact = ([name, value]) =>
    h("div", { key: name }, h("dt", null, name), h("dd", null, value));
  return h("dl.facts", null, pairs.filter(([, value]) => value || value === 0).map(fact));
}

export function missing(trail, name, text) {
  return [heading(trail, name), h("div.card", null, quiet(sentence(text)))];
}

export function button(text, onclick, { enabled = true, ...properties } = {}) {
  // Not `disabled`, which would drop the focus of the person who has just pressed it.
  const state = { "aria-disabled": enabled ? null : true, onclick: enabled ? onclick : null };
  return h("button", { type: "button", ...state, ...properties }, text);
}

/** Shows a long list a page at a time, which is what bounds the size of the document. */
export class Pager {
  page = 0;

  constructor(size, redraw) {
    this.size = size;
    this.redraw = redraw;
  }

  cut(items, noun) {
    const last = Math.max(0, Math.ceil(items.length / this.size) - 1);
    const page = (this.page = Math.min(this.page, last));
    const from = page * this.size;
    const shown = items.slice(from, from + this.size);
    const turn = (text, to) => {
      const go = () => {
        this.page = to;
        this.redraw();
      };
      return button(text, go, { enabled: to !== page && to >= 0 && to <= last });
    };
    const range = `${number(from + 1)}–${number(from + shown.length)} of ${number(items.length)}`;
    const turns = [
      turn("First", 0),
      turn("Previous", page - 1),
      turn("Next", page + 1),
      turn("Last", last),
    ];
    const label = { "aria-label": `Pages of ${noun}` };
    return [shown, last > 0 && h("nav.pager", label, h("span", null, range), turns)];
  }
}
