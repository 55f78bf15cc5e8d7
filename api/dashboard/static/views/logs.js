// Following the output of a task's main program, or of one of its init steps or sidecars.

import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { clock, printable } from "../format.js";
import { button, card, problem, quiet } from "../widgets.js";

const TAIL = 200;
const KEPT = 1000;

/** `taskName` gives the task to follow, or nothing while there is none. */
export function logsPanel({ ask, poll, redraw }, namespace, taskName) {
  const path = (task) => pathOf("tasks", namespace, task);
  const unread = { cursor: null, lines: [], count: 0, read: false };
  const start = (task, sidecar) => ({ task, sidecar, ...unread });
  let log = start(taskName(), null);
  let following = true;

  let known; // An owner's tasks have the same programs, so one answer is enough.
  const template = poll(async () => {
    if (taskName()) known ??= await ask(`${path(taskName())}/template`);
    return known;
  });
  const reading = poll(async () => {
    const into = log; // Another program may be chosen before the answer comes.
    const { task, sidecar, cursor } = into;
    if (!task || task !== taskName() || !following) return;
    const page = await ask(`${path(task)}/logs`, {
      query: { sidecar, cursor, tail: cursor ? null : TAIL },
    });
    const lines = page.lines.map((line) => draw(line, into.count++));
    Object.assign(into, {
      cursor: page.cursor,
      lines: [...into.lines, ...lines].slice(-KEPT),
      read: true,
    });
    if (page.more) reading.refresh();
  });

  function choose(sidecar) {
    log = start(log.task, sidecar);
    follow(true);
  }

  function follow(wanted) {
    following = wanted;
    reading.refresh();
    redraw();
  }

  // Scrolling up holds the lines still, and scrolling back to the end follows again.
  function onscroll({ target }) {
    const atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
    if (atEnd !== following) follow(atEnd);
  }

  function render(title) {
    if (taskName() && taskName() !== log.task) {
      log = start(taskName(), log.sidecar);
      following = true;
      reading.refresh();
    }
    const steps = (template.value?.init ?? []).map(({ name }, at) => name ?? `init-${at + 1}`);
    const programs = [...steps, null, ...Object.keys(template.value?.sidecars ?? {})];
    const program = (sidecar) =>
      button(sidecar ?? "Main program", () => choose(sidecar), {
        "aria-pressed": sidecar === log.sidecar,
      });
    const tools = h(
      "div.tools",
      null,
      programs.length > 1 && programs.map(program),
      button("Follow", () => follow(!following), { key: "follow", "aria-pressed": following }),
    );
    const box = { role: "log", "aria-label": "Output", "aria-live": "off", tabindex: 0, onscroll };
    return card(
      title,
      tools,
      problem("Cannot read the logs", reading.error),
      log.lines.length > 0 && h("div.output.log", box, log.lines),
      !log.lines.length &&
        !reading.error &&
        quiet(log.read ? "It has printed nothing." : "Loading…"),
      log.count > KEPT &&
        quiet(`These are the last ${KEPT} lines. `, h("code", null, "covey logs"), " has more."),
    );
  }

  function drawn(root) {
    const box = root.querySelector(".log");
    if (box && following) box.scrollTop = box.scrollHeight;
  }

  return { render, drawn };
}

function draw({ stream, text, at }, key) {
  const mark = h("span.stream", { title: stream }, stream === "stderr" ? "err" : "out");
  return h(
    "div",
    { key, class: stream },
    h("time", null, at && clock(at)),
    mark,
    h("span.text", null, printable(text)),
  );
}
