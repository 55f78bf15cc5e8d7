// A service's slots as a grid: a sign for each one's state, and its version in figures.

import { h } from "../dom.js";
import { number } from "../format.js";
import { grouped, reasonOf, slotsOf, stateOf } from "../tasks.js";
import { Pager, button, card, href, styleOf, quiet, rankOf, sign } from "../widgets.js";

const PAGE = 500;
const ROOMY = 100;
const HINT =
  "Point at a slot, or move with the arrow keys. A dashed one is on another version than the newest.";

export function slotsPanel({ cluster, redraw }) {
  const pager = new Pager(PAGE, redraw);
  const only = { state: null, version: null };
  let cursor, described, last;

  function chip(facet, value, count, text, tone) {
    const toggle = () => {
      only[facet] = only[facet] === value ? null : value;
      pager.page = 0;
      redraw();
    };
    const properties = {
      key: `${facet} ${value}`,
      class: `chip ${tone}`,
      "aria-pressed": only[facet] === value,
    };
    return button([text, " ", h("b", null, number(count))], toggle, properties);
  }

  /** A chosen chip stays when its slots are gone, or it could not be switched off. */
  function counts(facet, values) {
    const groups = grouped(values, (value) => value);
    if (only[facet] !== null && !groups.has(only[facet])) groups.set(only[facet], []);
    return [...groups].map(([value, some]) => [value, some.length]);
  }

  function legend(slots) {
    const states = counts("state", slots.flatMap(statesOf)).sort(
      ([a], [b]) => rankOf(a) - rankOf(b),
    );
    const versions = counts("version", slots.flatMap(versionsOf)).sort(([a], [b]) => b - a);
    return h(
      "div.tools",
      { role: "group", "aria-label": "Show only" },
      states.map(([state, count]) =>
        chip("state", state, count, [sign(state), state], styleOf(state)[0]),
      ),
      versions.map(([version, count]) => chip("version", version, count, `v${version}`, "idle")),
    );
  }

  function cell(entry, target, tabbable) {
    const { slot, task, state, surge } = entry;
    const point = () => {
      if (described === slot) return;
      described = slot;
      // A focus event can come from within a redraw.
      queueMicrotask(redraw);
    };
    const version = task?.spec.version;
    return h(
      "a.slot",
      {
        key: slot,
        class: `${styleOf(state)[0]}${task && version !== target ? " outdated" : ""}`,
        href: task && href("tasks", task.metadata.namespace, task.metadata.name),
        role: "link",
        tabindex: tabbable ? 0 : -1,
        "aria-label": describe(entry),
        onmouseenter: point,
        onfocus: () => {
          if (cursor !== slot) described = undefined;
          cursor = slot;
          point();
        },
      },
      h("small", null, slot),
      h("span", null, sign(state), task && `v${version}`),
      surge &&
        h(
          "span.surge",
          { class: styleOf(stateOf(surge))[0] },
          sign(stateOf(surge)),
          `v${surge.spec.version}`,
        ),
    );
  }

  return (service, tasks) => {
    if (last?.tasks !== tasks || last.replicas !== service.spec.replicas) {
      last = { tasks, replicas: service.spec.replicas, slots: slotsOf(service, tasks) };
    }
    const { slots } = last;
    const chosen = slots.filter(
      (entry) =>
        (only.state === null || statesOf(entry).includes(only.state)) &&
        (only.version === null || versionsOf(entry).includes(only.version)),
    );
    const [shown, pages] = pager.cut(chosen, "slots");
    const stop = shown.find((entry) => entry.slot === cursor) ?? shown[0];
    const pointed = shown.find((entry) => entry.slot === described);
    const shape = service.spec.mode === "global" ? "named" : slots.length > ROOMY && "dense";
    const grid = h(
      cluster.reportsStale ? "div.slots.stale" : "div.slots",
      { class: shape, role: "group", "aria-label": "Grid of slots", onkeydown: moveFocus },
      shown.map((entry) => cell(entry, service.rollout.version, entry === stop)),
    );
    const caption = h(
      "p.quiet.caption",
      { class: pointed && "pinned" },
      pointed ? describe(pointed) : HINT,
    );
    return card(
      "Slots",
      legend(slots),
      shown.length ? [grid, caption] : quiet("No slots to show."),
      pages,
    );
  };
}

function statesOf({ state, surge }) {
  return surge && stateOf(surge) !== state ? [state, stateOf(surge)] : [state];
}

function versionsOf({ task, surge }) {
  return [...new Set([task, surge].filter(Boolean).map((each) => each.spec.version))];
}

function describe({ slot, task, state, surge }) {
  if (!task) return `Slot ${slot}: empty`;
  const where = task.placement ? `, on ${task.placement.node}` : "";
  const reason = reasonOf(task) && ` (${reasonOf(task)})`;
  const beside = surge ? `; beside it version ${surge.spec.version}, ${stateOf(surge)}` : "";
  return `Slot ${slot}: ${state}, version ${task.spec.version}${where}${reason}${beside}`;
}

function moveFocus(event) {
  if (event.altKey || event.metaKey) return; // Those go back and forward.
  const cells = [...event.currentTarget.children];
  const across = cells.filter((cell) => cell.offsetTop === cells[0].offsetTop).length;
  const at = cells.indexOf(event.target);
  const moves = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - across,
    ArrowDown: at + across,
  };
  const to = { ...moves, Home: 0, End: cells.length - 1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  cells[to]?.focus();
}
