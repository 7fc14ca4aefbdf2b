// The lists of clients in the Live view.

import { addressOf, currentRoute } from "./route.js";
import { byId, count, figure, limitName, make, patch, percent, pill, table, timeOfDay } from "./view.js";

/** @typedef {{outcome: "refused"|"unavailable"|"shadow_refused", rule: string, limit?: string, count: number, address?: string}} Cause */
/** @typedef {{client: string, anonymous?: boolean, plan?: string, requests: number, refused: number, would_refuse?: number, causes?: Cause[]}} Client */
/** @typedef {{since: number} & Record<"busiest"|"most_refused"|"would_refuse", Client[]>} Top */
/** @typedef {import("./live.js").Rule} Rule */

const LENGTHS = [10, 100, 1000];

/** How many rows the address asks for. One more is asked of the server, to learn whether there are more. */
export function listLength() {
  const wanted = Number(currentRoute().parameters.get("rows"));
  const shown = LENGTHS.includes(wanted) ? wanted : LENGTHS[0];
  const longer = LENGTHS.find((length) => length > shown);
  return { shown, longer, asked: longer ? shown + 1 : shown };
}

/** @param {Top} top @param {Rule[]} rules */
export function drawTop(top, rules) {
  for (const label of document.querySelectorAll(".top-since")) label.textContent = `since ${timeOfDay(top.since)}`;
  drawList("most-refused", top.most_refused, [
    { heading: "Refused by", cell: (c) => causesCell(c, rules, ["refused", "unavailable"]) },
    { heading: "Refused", number: true, cell: (c) => figure(c.refused, "bad") },
    { heading: "Share", number: true, cell: (c) => make("td", { className: "number" }, percent(c.refused / c.requests)) },
  ]);
  drawList("busiest", top.busiest, [
    { heading: "Requests", number: true, cell: (c) => figure(c.requests) },
    { heading: "Refused", number: true, cell: (c) => figure(c.refused, "bad") },
  ]);
  byId("shadow-card").hidden = !rules.some((rule) => rule.shadow);
  drawList("would-refuse", top.would_refuse, [
    { heading: "Shadow rule", cell: (c) => causesCell(c, rules, ["shadow_refused"]) },
    { heading: "Would refuse", number: true, cell: (c) => figure(c.would_refuse ?? 0, "shadow") },
    { heading: "Requests", number: true, cell: (c) => figure(c.requests) },
  ]);
}

/** @param {string} id @param {Client[]} clients @param {import("./view.js").Column<Client>[]} columns */
function drawList(id, clients, columns) {
  const { shown, longer } = listLength();
  const list = byId(id);
  const focused = list.querySelector("a:focus")?.getAttribute("href");
  patch(list, [table([{ heading: "Client", cell: clientCell }, ...columns], clients.slice(0, shown))]);
  // The keyboard stays with a client whose rank changes.
  if (focused && list.querySelector("a:focus")?.getAttribute("href") !== focused) {
    [...list.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }

  const more = longer && clients.length > shown;
  const links = more ? [make("a", { href: addressOf("live", { rows: String(longer) }) }, `Show up to ${count(longer)}`)] : [];
  patch(byId(`${id}-more`), links);
}

/** @param {Client} c */
function clientCell(c) {
  const href = addressOf("customer", { [c.anonymous ? "address" : "client"]: c.client });
  const link = make("a", { className: "client", href }, make("bdi", {}, c.client));
  return make("td", { className: "name" }, link, c.plan ? pill("soft", c.plan) : "");
}

/** @param {Client} c @param {Rule[]} rules @param {Cause["outcome"][]} outcomes */
function causesCell(c, rules, outcomes) {
  const causes = (c.causes ?? []).filter((cause) => outcomes.includes(cause.outcome));
  const lines = causes.map((cause) => {
    const line = make("div", {}, ...describe(cause));
    if (causes.length > 1) line.append(make("span", { className: "hint" }, ` × ${count(cause.count)}`));
    const byAddress = rules.find((rule) => rule.name === cause.rule)?.key.some((part) => part.name === "ip");
    if (byAddress && cause.address && !c.anonymous) {
      const link = make("a", { href: addressOf("customer", { address: cause.address }) }, cause.address);
      line.append(make("small", {}, "from ", link));
    }
    return line;
  });
  return make("td", { className: "name" }, ...lines);
}

/** @param {Cause} cause */
function describe({ outcome, rule, limit = "" }) {
  if (outcome === "unavailable") return ["Store failed ", make("span", { className: "hint" }, `503 under ${rule}`)];
  return [`${rule} `, make("span", { className: "hint" }, limitName(limit))];
}
