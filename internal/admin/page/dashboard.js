// The frame of the page: signing in, the state of this instance, and which view is shown.

import { call, explain, forgetToken, hasToken, Refusal, rememberToken } from "./api.js";
import { showCustomer } from "./customer.js";
import { drawLive } from "./live.js";
import { showRefusals } from "./refusals.js";
import { currentRoute } from "./route.js";
import { showSearch } from "./search.js";
import { storeNotices, watchStore } from "./store.js";
import { listLength } from "./top.js";
import { showUsage } from "./usage.js";
import { byId, notice, patch, timeOfDay } from "./view.js";

/** @typedef {import("./live.js").Live} Live */

const POLL_EVERY = 2000;
/** A reply takes the server no time, so one that is this late is worth a warning. */
const LATE_AFTER = 2000;
/** How long a reload is announced, in seconds. */
const RELOAD_SHOWN = 60;

/**
 * The views by their name in an address. Each has the element NAME-view.
 * @type {Map<string, {title: string, show: (parameters: URLSearchParams, live: Live) => void}>}
 */
const views = new Map([
  ["live", { title: "Sluice", show: (_, live) => drawLive(live) }],
  ["usage", { title: "Usage · Sluice", show: showUsage }],
  ["refusals", { title: "Refusals · Sluice", show: showRefusals }],
  ["search", { title: "Search · Sluice", show: showSearch }],
  ["customer", { title: "Customer · Sluice", show: showCustomer }],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));

/** The latest report, and when it came. It is null while signed out. @type {{live: Live, at: number}|null} */
let latest = null;
let nextPoll = 0;

function showView() {
  if (!latest) return;
  const route = currentRoute();
  const chosen = views.has(route.view) ? route.view : "live";
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.dataset.view === chosen ? "page" : null;
  for (const [name, view] of views) {
    byId(`${name}-view`).hidden = name !== chosen;
    if (name !== chosen) continue;
    document.title = view.title;
    view.show(route.parameters, latest.live);
  }
}

/** @param {Live} live */
function drawNotices(live) {
  const { reload_failed: failed, reloaded, needs_restart: needsRestart } = live.policy;
  const notices = storeNotices(live);
  if (failed) {
    notices.push(notice("warn", "The latest policy was rejected, so an older one is still in force. The log says why."));
  } else if (live.whole.end / 1000 - reloaded < RELOAD_SHOWN) {
    notices.push(notice("good", `The policy was reloaded at ${timeOfDay(reloaded)}.`));
  }
  if (needsRestart) notices.push(notice("warn", `These settings have changed, and need a restart: ${needsRestart.join(", ")}.`));
  if (live.draining) notices.push(notice("warn", "This instance is shutting down."));
  patch(byId("notices"), notices);
}

/** @param {Tone} tone @param {string} state */
function showConnection(tone, state) {
  const pill = byId("connection");
  if (pill.textContent !== state) Object.assign(pill, { className: `pill tone-${tone}`, textContent: state });
  byId("live-view").classList.toggle("stale", state !== "Live");
}

/** @param {Tone} tone @param {string} state @param {string} reason */
function showNoReport(tone, state, reason) {
  showConnection(tone, state);
  const age = latest && !byId("live-view").hidden ? `The figures below are from ${timeOfDay(latest.at)}.` : "";
  patch(byId("notices"), [notice(tone, `${reason} ${age} Trying again…`)]);
}

/** @param {boolean} locked */
function lock(locked) {
  byId("sign-in").hidden = !locked;
  for (const part of [main, nav, byId("find")]) part.hidden = locked;
  byId("sign-out").hidden = locked || !hasToken();
}

/** @param {Refusal} refusal */
function askForToken(refusal) {
  latest = null;
  showConnection("warn", "Signed out");
  lock(true);
  patch(byId("notices"), []);
  const reason = refusal.status === 401 ? "That is not the admin token." : refusal.message;
  byId("sign-in-error").textContent = hasToken() ? reason : "";
  forgetToken();
  tokenField.focus();
}

/** @param {Live} live */
function showReport(live) {
  const opens = latest === null;
  const signedIn = opens && !byId("sign-in").hidden;
  latest = { live, at: Date.now() / 1000 };
  showConnection("good", "Live");
  byId("operator").textContent = live.operator.may_change ? "" : "Read only";
  byId("sign-out").title = `Signed in as ${live.operator.name}`;
  lock(false);
  drawNotices(live);
  watchStore(live);
  // The field that had the keyboard is gone.
  if (signedIn) byId("find-text").focus();
  if (opens) showView();
  else if (!byId("live-view").hidden) drawLive(live);
}

async function poll() {
  const late = setTimeout(showNoReport, LATE_AFTER, "warn", "Not answering", "This instance is slow to answer.");
  /** @type {Live|Error} */
  const reply = await call(`page/live?n=${listLength().asked}`);
  clearTimeout(late);
  clearTimeout(nextPoll);
  if (reply instanceof Refusal && (reply.status === 401 || (reply.status === 403 && hasToken()))) {
    askForToken(reply);
    return;
  }
  nextPoll = setTimeout(poll, POLL_EVERY);
  if (reply instanceof Error) showNoReport("bad", "Disconnected", explain(reply));
  else showReport(reply);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  rememberToken(tokenField.value.trim());
  tokenField.value = "";
  poll();
};
byId("sign-out").onclick = () => {
  forgetToken();
  location.reload(); // so that nothing that was read stays in the page
};
addEventListener("hashchange", showView);
poll();
