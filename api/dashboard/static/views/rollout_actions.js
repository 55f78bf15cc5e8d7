// Promote, pause, resume and undo, and what the API made of each.

import { h } from "../dom.js";
import { clock, sentence } from "../format.js";
import { button } from "../widgets.js";

const TIMEOUT_MS = 30_000;
const ACCEPTED_MS = 15_000; // A refusal stays until the next request.
const VERBS = {
  promote: {
    title: "Promote",
    warning: "The canaries take over, and the other slots are updated.",
  },
  pause: { title: "Pause" },
  resume: { title: "Resume" },
  undo: {
    title: "Undo",
    warning: "The last successful spec that differs is deployed as a new version.",
  },
};

/** Gives a function from what can be done just now to the controls. */
export function rolloutActions({ api, cluster, redraw }, path, name, onDone) {
  let choices, asked, outcome;
  let busy = false;
  const dialog = () => document.querySelector("dialog");

  function choose(verb) {
    if (!VERBS[verb].warning) return send(verb);
    asked = { verb, about: choices.id };
    redraw();
    dialog().showModal();
  }

  function confirm() {
    dialog().close();
    if (asked.about === choices.id) return send(asked.verb);
    outcome = ["bad", "Nothing was done.", "Another rollout began while you were being asked."];
    redraw();
  }

  async function send(verb) {
    const { title } = VERBS[verb];
    busy = true;
    outcome = ["idle", `${title}…`, "Waiting for the API."];
    redraw();
    try {
      const route = `${path}/${choices.regions ? "regions" : "rollout"}/${verb}`;
      await api.request(route, { method: "POST", timeoutMs: TIMEOUT_MS });
      const accepted = (outcome = ["good", `${title} was accepted`, `at ${clock(Date.now())}.`]);
      setTimeout(() => outcome === accepted && (outcome = null), ACCEPTED_MS);
    } catch (error) {
      outcome = ["bad", ...failure(title, error)];
    }
    busy = false;
    cluster.status.refresh();
    onDone();
    redraw();
  }

  return (current) => {
    choices = current;
    const buttons = Object.entries(VERBS).map(([verb, { title }]) =>
      button(title, () => choose(verb), {
        enabled: !busy && Boolean(choices[verb]),
        class: verb === "promote" && choices.awaited && "primary",
      }),
    );
    const [tone, lead, text] = outcome ?? [];
    const said = outcome && h("p.notice", { class: tone }, h("strong", null, lead), " ", text);
    return {
      buttons: h("div.tools", null, buttons),
      outcome: h("div", { role: "status" }, said),
      dialog: h("dialog", { key: "confirm", "aria-labelledby": "question" }, asked && question()),
    };
  };

  function question() {
    const { title, warning } = VERBS[asked.verb];
    return [
      h("h2", { id: "question" }, `${title} the rollout of ${name}?`),
      h("p", null, warning, choices.regions && ` This acts on ${choices.regions.join(", ")}.`),
      h(
        "div.tools",
        null,
        button("Cancel", () => dialog().close()),
        button(title, confirm, { class: "primary" }),
      ),
    ];
  }
}

function failure(title, { status, message }) {
  if (status === 403) return [`${title} is not allowed with this token:`, message];
  if (status >= 400 && status < 500) return [`${title} was refused:`, message];
  return [
    `${title} may or may not have happened.`,
    `${sentence(message)} Look before you repeat it.`,
  ];
}
