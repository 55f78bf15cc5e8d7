// The frame around every view: navigation, notices, and when to draw.

import { Cluster } from "./cluster.js";
import { h, patch } from "./dom.js";
import { liveness, notices } from "./notices.js";
import { watchPresses } from "./pointer.js";
import { Poll } from "./polling.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { nodeView, nodesView } from "./views/nodes.js";
import { objectsView, titleOf } from "./views/objects.js";
import { runView } from "./views/run.js";
import { serviceView } from "./views/service.js";
import { servicesView } from "./views/services.js";
import { taskView } from "./views/task.js";
import { tasksView } from "./views/tasks.js";
import { button, href, link, missing, problem, quiet } from "./widgets.js";

// By the first step of the address, and the number of steps that follow.
const VIEWS = {
  "services/0": servicesView,
  "services/2": serviceView,
  "jobs/0": jobsView,
  "jobs/2": jobView,
  "runs/2": runView,
  "nodes/0": nodesView,
  "nodes/1": nodeView,
  "tasks/0": tasksView,
  "tasks/2": taskView,
};
const OWN_PAGES = ["services", "jobs", "nodes", "tasks"];
const GATHER_MS = 100;

export function showShell(root, api, signal, signOut) {
  const cluster = new Cluster(api, signal, drawSoon);
  const pressed = watchPresses(signal);
  let view, section, visit, address, timer, openedWith;
  let cost = 0;

  function draw() {
    clearTimeout(timer);
    timer = null;
    if (signal.aborted) return;
    if (pressed()) return drawSoon();
    // The address may name a kind that was not known yet when it was opened.
    if (view.unknown && openedWith !== cluster.kinds) return open();
    const began = performance.now();
    const { status, stale } = cluster;
    const [tone, word] = liveness(cluster);
    const content = status.value ? rendered(view) : !status.error && quiet("Loading…");
    patch(
      root,
      header(cluster, section, tone, word, signOut),
      h("div.notices", { role: "alert" }, notices(cluster)),
      h("main", { key: address, class: stale && "stale" }, content),
    );
    view.drawn?.(root);
    const title = [stale && word, view.title, status.value?.region, "Covey"];
    document.title = title.filter(Boolean).join(" · ");
    cost = performance.now() - began;
  }

  // However fast events come, most of the time is left for the person at the keyboard.
  function drawSoon() {
    timer ??= setTimeout(draw, GATHER_MS + 4 * cost);
  }

  function open() {
    visit?.abort();
    visit = new AbortController();
    const here = AbortSignal.any([signal, visit.signal]);
    const ask = (path, options) => api.request(path, { signal: here, ...options });
    const poll = (question) => new Poll(question, here, drawSoon);
    const [first, ...steps] = stepsOf((address = location.hash));
    section = first || "services";
    openedWith = cluster.kinds;
    const context = { api, cluster, ask, poll, signal: here, redraw: draw };
    const own = VIEWS[`${section}/${steps.length}`];
    const kind = !steps.length && cluster.kinds.find(({ plural }) => plural === section);
    const list = () => objectsView(context, kind, `${section}/2` in VIEWS);
    view = own ? own(context, ...steps) : kind ? list() : unknownView();
    draw();
  }

  function navigate() {
    open();
    scrollTo(0, 0);
    root.querySelector("h1")?.focus({ preventScroll: true });
  }

  addEventListener("hashchange", navigate, { signal });
  addEventListener("keydown", focusFilter, { signal });
  const ticking = setInterval(drawSoon, 1000); // Ages move, and silence must show.
  signal.addEventListener("abort", () => clearInterval(ticking));
  open();
}

/** A view that fails must not leave its last drawing up, beside the word "Live". */
function rendered(view) {
  try {
    return view.render();
  } catch (error) {
    reportError(error);
    return problem("This view failed, so use the command line", error);
  }
}

function stepsOf(hash) {
  try {
    return hash
      .replace(/^#\/?|\/$/g, "")
      .split("/")
      .map(decodeURIComponent);
  } catch {
    return [hash];
  }
}

function unknownView() {
  const trail = [link("Services", "services")];
  const render = () => missing(trail, "Not found", "there is no such page");
  return { title: "Not found", render, unknown: true };
}

function focusFilter(event) {
  const filter = document.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  filter?.focus();
}

function header({ status, kinds }, section, tone, word, signOut) {
  const region = status.value?.region;
  const others = kinds.map(({ plural }) => plural).filter((name) => !OWN_PAGES.includes(name));
  const tab = (name, title = titleOf(name), current = name === section) =>
    h("a", { href: href(name), "aria-current": current ? "page" : null }, title);
  const tabs = (names) => names.map((name) => tab(name));
  // One tab stands for all other kinds, so that they cost the keyboard a single stop.
  const inOthers = others.includes(section);
  const more = others.length > 0 && tab(inOthers ? section : others[0], "More", inOthers);
  return h(
    "header",
    null,
    h("span.brand", null, h("img", { src: "dashboard/icon.svg", alt: "" }), "Covey"),
    region && h("span.label", { title: "The region that this API serves" }, region),
    h("nav", { "aria-label": "Sections" }, tabs(OWN_PAGES), more),
    h("span.liveness", { class: tone, role: "status", "aria-label": "Connection" }, word),
    button("Sign out", signOut),
    inOthers && h("nav.kinds", { "aria-label": "Other kinds" }, tabs(others)),
  );
}
