// Buttons that ask the API to do something, and what it made of each request.

import { h } from "./dom.js";
import { clock, sentence } from "./format.js";
import { button } from "./widgets.js";

const TIMEOUT_MS = 30_000;
const ACCEPTED_MS = 15_000; // A refusal stays until the next request.

/**
 * Gives a function from what can be done just now to the controls.
 *
 * Each of `verbs` has a `title`, a `route`, and perhaps a `body`. One with a `question` is
 * confirmed first. `onDone` gets the API's answer, or nothing after a failure. In the choices,
 * each verb says whether it is enabled, and `id` names the `noun` that they act on.
 */
export function actions({ api, redraw }, { noun, verbs, onDone }) {
  let choices, asked, outcome;
  let busy = false;
  const dialog = () => document.querySelector("dialog");

  function choose(verb) {
    if (!verbs[verb].question) return send(verb);
    asked = { verb, about: choices.id };
    redraw();
    dialog().showModal();
  }

  function confirm() {
    dialog().close();
    if (asked.about === choices.id) return send(asked.verb);
    outcome = ["bad", "Nothing was done.", `The ${noun} changed while you were being asked.`];
    redraw();
  }

  async function send(verb) {
    const { title, route, body } = verbs[verb];
    let answer;
    busy = true;
    outcome = ["idle", `${title}…`, "Waiting for the API."];
    redraw();
    try {
      answer = await api.request(route(choices), { method: "POST", body, timeoutMs: TIMEOUT_MS });
      const accepted = (outcome = ["good", `${title} was accepted`, `at ${clock(Date.now())}.`]);
      setTimeout(() => outcome === accepted && (outcome = null), ACCEPTED_MS);
    } catch (error) {
      outcome = ["bad", ...failure(title, error)];
    }
    busy = false;
    onDone(answer);
    redraw();
  }

  function confirmation() {
    const { title, question, warning } = verbs[asked.verb];
    return [
      h("h2", { id: "question" }, question),
      h("p", null, warning(choices)),
      h(
        "div.tools",
        null,
        button("Back", () => dialog().close()),
        button(title, confirm, { class: "primary" }),
      ),
    ];
  }

  return (current) => {
    choices = current;
    const buttons = Object.entries(verbs).map(([verb, { title }]) =>
      button(title, () => choose(verb), {
        enabled: !busy && Boolean(choices[verb]),
        class: verb === choices.primary && "primary",
      }),
    );
    const [tone, lead, text] = outcome ?? [];
    const said = outcome && h("p.notice", { class: tone }, h("strong", null, lead), " ", text);
    const modal = { key: "confirm", "aria-labelledby": "question" };
    return {
      buttons: h("div.tools", null, buttons),
      outcome: h("div", { role: "status" }, said),
      dialog: h("dialog", modal, asked && confirmation()),
    };
  };
}

function failure(title, { status, message }) {
  if (status === 403) return [`${title} is not allowed with this token:`, message];
  if (status >= 400 && status < 500) return [`${title} was refused:`, message];
  return [
    `${title} may or may not have happened.`,
    `${sentence(message)} Look before you repeat it.`,
  ];
}
