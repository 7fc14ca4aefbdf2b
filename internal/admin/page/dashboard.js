// The frame of the page: signing in, the state of this instance, and which view is shown.

import { call, explain, forgetToken, hasToken, Refusal, rememberToken } from "./api.js";
import { drawLive } from "./live.js";
import { showRefusals } from "./refusals.js";
import { currentRoute } from "./route.js";
import { showUsage } from "./usage.js";
import { byId, notice, patch } from "./view.js";

/** @typedef {import("./live.js").Live} Live */

/**
 * The views by their name in an address. Each has the element NAME-view.
 * @type {Map<string, {title: string, show?: (parameters: URLSearchParams) => void}>}
 */
const views = new Map([
  ["live", { title: "Sluice" }],
  ["usage", { title: "Usage · Sluice", show: showUsage }],
  ["refusals", { title: "Refusals · Sluice", show: showRefusals }],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));

function showView() {
  if (main.hidden) return;
  const route = currentRoute();
  const chosen = views.has(route.view) ? route.view : "live";
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.dataset.view === chosen ? "page" : null;
  for (const [name, view] of views) {
    byId(`${name}-view`).hidden = name !== chosen;
    if (name !== chosen) continue;
    document.title = view.title;
    view.show?.(route.parameters);
  }
  // The browser could not follow this link while the Live view was hidden.
  if (location.hash === "#lookup") byId("rule").focus();
}

/** @param {Live} live */
function drawNotices(live) {
  const notices = [];
  if (live.store.breaker_open) notices.push(notice("bad", `Redis is not answering. Rules are in their failure mode (by default “${live.store.on_failure}”) until it does.`));
  if (live.reload_failed) notices.push(notice("warn", "The latest policy was rejected, so an older one is still in force. The log says why."));
  if (live.draining) notices.push(notice("warn", "This instance is shutting down."));
  patch(byId("notices"), notices);
}

/** @param {Tone} tone @param {string} state */
function showConnection(tone, state) {
  const pill = byId("connection");
  if (pill.textContent !== state) Object.assign(pill, { className: `pill tone-${tone}`, textContent: state });
  byId("live-view").classList.toggle("stale", state !== "Live");
}

/** @param {boolean} locked */
function lock(locked) {
  const opens = main.hidden && !locked;
  byId("sign-in").hidden = !locked;
  for (const part of [main, nav, byId("to-lookup")]) part.hidden = locked;
  if (opens) showView();
}

function askForToken() {
  showConnection("warn", "Signed out");
  lock(true);
  patch(byId("notices"), []);
  byId("sign-in-error").textContent = hasToken() ? "That is not the admin token." : "";
  forgetToken();
  tokenField.focus();
}

let lastHeard = "", timer = 0;

async function poll() {
  const reply = await call("page/live").catch((/** @type {Error} */ error) => error);
  if (reply instanceof Refusal && reply.status === 401) return askForToken();
  clearTimeout(timer);
  timer = setTimeout(poll, 2000);
  if (reply instanceof Error) {
    showConnection("bad", "Disconnected");
    const age = lastHeard && !byId("live-view").hidden ? `The figures below are from ${lastHeard}.` : "";
    patch(byId("notices"), [notice("bad", `${explain(reply)} ${age} Trying again…`)]);
    return;
  }
  const live = /** @type {Live} */ (reply);
  lastHeard = new Date().toLocaleTimeString("en-GB");
  showConnection("good", "Live");
  lock(false);
  drawNotices(live);
  drawLive(live);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  rememberToken(tokenField.value.trim());
  tokenField.value = "";
  poll();
};
addEventListener("hashchange", showView);
poll();
