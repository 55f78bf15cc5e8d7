// The frame around every view: navigation, notices, and when to draw.

import { Cluster } from "./cluster.js";
import { h, patch } from "./dom.js";
import { liveness, notices } from "./notices.js";
import { watchPresses } from "./pointer.js";
import { Poll } from "./polling.js";
import { nodeView, nodesView } from "./views/nodes.js";
import { serviceView } from "./views/service.js";
import { servicesView } from "./views/services.js";
import { taskView } from "./views/task.js";
import { tasksView } from "./views/tasks.js";
import { button, href, link, missing, problem, quiet } from "./widgets.js";

// By the first step of the address, and the number of steps that follow.
const VIEWS = {
  "services/0": servicesView,
  "services/2": serviceView,
  "nodes/0": nodesView,
  "nodes/1": nodeView,
  "tasks/0": tasksView,
  "tasks/2": taskView,
};
const SECTIONS = ["Services", "Nodes", "Tasks"];
const GATHER_MS = 100;

export function showShell(root, api, signal, signOut) {
  const cluster = new Cluster(api, signal, drawSoon);
  const pressed = watchPresses(signal);
  let view, section, visit, address, timer;
  let cost = 0;

  function draw() {
    clearTimeout(timer);
    timer = null;
    if (signal.aborted) return;
    if (pressed()) return drawSoon();
    const began = performance.now();
    const { status, stale } = cluster;
    const [tone, word] = liveness(cluster);
    const content = status.value ? rendered(view) : !status.error && quiet("Loading…");
    patch(
      root,
      header(section, status.value?.region, tone, word, signOut),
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
    const make = VIEWS[`${section}/${steps.length}`] ?? unknownView;
    view = make({ api, cluster, ask, poll, redraw: draw }, ...steps);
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
  return { title: "Not found", render: () => missing(trail, "Not found", "there is no such page") };
}

function focusFilter(event) {
  const filter = document.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  filter?.focus();
}

function header(section, region, tone, word, signOut) {
  const tab = (title) => {
    const name = title.toLowerCase();
    return h("a", { href: href(name), "aria-current": name === section ? "page" : null }, title);
  };
  return h(
    "header",
    null,
    h("span.brand", null, h("img", { src: "dashboard/icon.svg", alt: "" }), "Covey"),
    region && h("span.label", { title: "The region that this API serves" }, region),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(tab)),
    h("span.liveness", { class: tone, role: "status", "aria-label": "Connection" }, word),
    button("Sign out", signOut),
  );
}
