// The Live view: the last five minutes of this instance.

import { lookUp, offerRules } from "./lookup.js";
import { byId, count, duration, figure, limitName, make, patch, percent, rounded } from "./view.js";

/** @typedef {Record<"allowed"|"delayed"|"refused"|"shadow_refused"|"unavailable"|"suspected", number>} Counts */
/** @typedef {Counts & Record<"end"|"seconds"|"store_errors", number> & Record<"p50"|"p99"|"store_p99", number|null>} Interval */
/** @typedef {Counts & {name: string, key: string[], limits: string, shadow: boolean, instance: boolean}} Rule */
/** @typedef {{client: string, plan?: string, requests: number, refused: number, rule?: string, limit?: string}} Client */
/**
 * @typedef {object} Live
 * @property {string} instance
 * @property {boolean} draining
 * @property {boolean} reload_failed
 * @property {number} step Milliseconds between points.
 * @property {Interval[]} points
 * @property {Interval} recent The last ten seconds.
 * @property {Interval} whole All the points together.
 * @property {Rule[]} rules
 * @property {{busiest: Client[], most_refused: Client[]}} top
 * @property {{redis: boolean, breaker_open: boolean, on_failure: string, keys: number, evicted: number}} store
 */

/** @param {Counts} c */
const total = (c) => c.allowed + c.delayed + c.refused + c.unavailable;

/** @param {Live} live */
function drawTiles({ recent, whole, rules }) {
  const requests = total(recent);
  byId("now-rate").textContent = rounded(requests && requests / recent.seconds);
  byId("now-refused").textContent = requests ? percent(recent.refused / requests) : "–";
  byId("now-latency").textContent = recent.p99 === null ? "–" : duration(recent.p99);
  byId("now-median").textContent = recent.p50 === null ? "last 10 seconds" : `median ${duration(recent.p50)}`;
  byId("now-suspected").textContent = count(rules.reduce((sum, rule) => sum + rule.suspected, 0));
  for (const span of document.querySelectorAll(".span")) span.textContent = whole.seconds < 295 ? "since start" : "last 5 minutes";
}

/** @param {Live} live */
function drawStore({ store, recent, whole }) {
  let [tone, state] = ["good", "In memory"];
  let detail = `${count(store.keys)} keys held · ${count(store.evicted)} evicted`;
  if (store.redis) {
    if (store.breaker_open) [tone, state] = ["bad", "Redis is down"];
    else if (recent.store_errors > 0) [tone, state] = ["warn", "Redis has errors"];
    else [tone, state] = recent.store_p99 === null ? ["soft", "Redis is idle"] : ["good", "Redis is well"];
    const latency = recent.store_p99 === null ? "no recent calls" : `p99 ${duration(recent.store_p99)}`;
    detail = `${latency} · ${count(whole.store_errors)} errors · ${count(store.keys)} local keys`;
  }
  Object.assign(byId("store-state"), { className: `figure tone-${tone}`, textContent: state });
  byId("store-detail").textContent = detail;
}

/** @param {Live} live */
function drawCharts({ points, step, whole }) {
  // A young instance fills a one-minute chart from the right.
  const missing = Math.max(60e3 / step - points.length, 0), first = points[0]?.end ?? whole.end + step;
  const times = [...Array.from({ length: missing }, (_, i) => first - (missing - i) * step), ...points.map((p) => p.end)];
  /** @param {string} name @param {Tone} tone @param {(p: Interval) => number|null} value @returns {Series} */
  const series = (name, tone, value) => ({ name, tone, values: [...Array(missing).fill(null), ...points.map(value)] });
  const shared = { times, height: 190, empty: "No traffic yet" };

  const traffic = [series("Allowed", "good", (p) => p.allowed / p.seconds)];
  if (whole.delayed > 0) traffic.push(series("Delayed", "accent", (p) => p.delayed / p.seconds));
  traffic.push(series("Refused", "bad", (p) => p.refused / p.seconds));
  if (whole.unavailable > 0) traffic.push(series("Store failed", "warn", (p) => p.unavailable / p.seconds));
  sluiceChart.timeSeries(byId("traffic"), { ...shared, title: "Traffic", unit: "Requests a second", stacked: true, series: traffic });
  sluiceChart.timeSeries(byId("refusals"), {
    ...shared, title: "429 rate", unit: "Share of requests", format: percent,
    empty: total(whole) ? "Nothing refused" : shared.empty,
    series: [series("Refused", "bad", (p) => (total(p) ? p.refused / total(p) : null))],
  });
  sluiceChart.timeSeries(byId("latency"), {
    ...shared, title: "Added latency", unit: "Time, log scale", format: duration, logFrom: 1e-6,
    series: [series("Median", "accent", (p) => p.p50), series("p99", "shadow", (p) => p.p99)],
  });
}

/** @param {Rule} rule */
function ruleRow(rule) {
  const name = make("td", {}, rule.name);
  if (rule.shadow) name.append(make("span", { className: "pill tone-shadow" }, "shadow"));
  if (rule.instance) name.append(make("span", { className: "pill tone-soft" }, "per instance"));
  name.append(make("small", {}, `${rule.key.join() === "global" ? "all together" : `by ${rule.key.join(", ")}`} · ${rule.limits}`));
  const cells = [figure(rule.allowed), figure(rule.delayed), figure(rule.refused, "bad"),
    figure(rule.shadow_refused, "shadow"), figure(rule.unavailable, "warn"), figure(rule.suspected, "warn")];
  // A narrow screen shows each figure under its own heading.
  const headings = document.querySelectorAll(".rules th.number");
  cells.forEach((cell, i) => (cell.dataset.heading = headings[i].textContent ?? ""));
  return make("tr", {}, name, ...cells);
}

/** @param {HTMLElement} body @param {Client[]} clients @param {(c: Client) => HTMLElement[]} cells */
function drawClients(body, clients, cells) {
  const focused = body.querySelector("button:focus")?.textContent;
  patch(body, clients.map((c) => {
    const button = make("button", { className: "client", title: `Look up ${c.client}`, value: c.rule ?? "" }, c.client);
    const plan = c.plan ? make("span", { className: "pill tone-soft" }, c.plan) : "";
    return make("tr", {}, make("td", {}, make("div", { className: "who" }, button, plan)), ...cells(c));
  }));
  // The keyboard stays with a client whose rank changes.
  [...body.querySelectorAll("button")].find((button) => button.textContent === focused)?.focus({ preventScroll: true });
  body.onclick = ({ target }) => target instanceof HTMLButtonElement && lookUp(target.textContent ?? "", target.value);
}

/** @param {Live} live */
export function drawLive(live) {
  byId("instance").textContent = `: ${live.instance}`;
  drawTiles(live);
  drawStore(live);
  drawCharts(live);
  patch(byId("rules"), live.rules.map(ruleRow));
  drawClients(byId("most-refused"), live.top.most_refused, (c) => [
    make("td", {}, c.rule ?? "", " ", make("span", { className: "hint" }, limitName(c.limit ?? ""))),
    figure(c.refused, "bad"),
    make("td", { className: "number" }, percent(c.refused / c.requests)),
  ]);
  drawClients(byId("busiest"), live.top.busiest, (c) => [
    figure(c.requests),
    figure(c.refused, "bad"),
  ]);
  offerRules(live.rules);
}
