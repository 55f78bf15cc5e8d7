// Signing in and out. The token is kept for this tab alone.

import { Api } from "./api.js";
import { h, patch } from "./dom.js";
import { showShell } from "./shell.js";

const KEY = "covey-token";
const LINK = "#token=";
const root = document.getElementById("app");
let session = new AbortController();

function signIn(token) {
  // Anything else cannot be put in a header, and fetch would blame the network.
  if (!/^[\x20-\x7e]+$/.test(token)) return signOut("That is not a token. Paste it again.");
  session.abort();
  const { signal } = (session = new AbortController());
  remember(token);
  const rejected = () => signal.aborted || signOut("The API does not accept this token.");
  showShell(root, new Api(token, rejected), signal, () => signOut());
}

function signOut(why) {
  session.abort();
  remember(null);
  document.title = "Sign in · Covey";
  patch(root, signInForm(why));
  root.querySelector("input").focus();
}

function signInForm(why) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.querySelector("input").value.trim());
  };
  const code = (text) => h("code", null, text);
  const form = h(
    "form.card",
    { onsubmit },
    h("h1.brand", null, h("img", { src: "dashboard/icon.svg", alt: "" }), "Covey"),
    h("label", { for: "token" }, "API token"),
    h("input", { id: "token", type: "password", autocomplete: "off", required: "" }),
    why && h("p.notice.bad", { role: "alert" }, why),
    h("button.primary", null, "Sign in"),
    h(
      "p.quiet",
      null,
      "The one that the ",
      code("covey"),
      " command uses. It is kept until this tab closes.",
    ),
  );
  return h("main.sign-in", { key: "sign-in" }, form);
}

/** Takes a link's token out of the address, and so out of the tab's history. */
function takeLinkedToken() {
  if (!location.hash.startsWith(LINK)) return null;
  const token = location.hash.slice(LINK.length);
  history.replaceState(null, "", location.pathname);
  try {
    return decodeURIComponent(token);
  } catch {
    return token;
  }
}

// A browser may forbid storage. A reload then asks for the token again.
function remember(token) {
  try {
    if (token) sessionStorage.setItem(KEY, token);
    else sessionStorage.removeItem(KEY);
  } catch {}
}

function remembered() {
  try {
    return sessionStorage.getItem(KEY);
  } catch {
    return null;
  }
}

addEventListener("hashchange", () => {
  const token = takeLinkedToken();
  if (token !== null) signIn(token);
});

const token = takeLinkedToken() ?? remembered();
if (token === null) signOut();
else signIn(token);
