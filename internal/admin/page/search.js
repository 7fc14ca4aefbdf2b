// The Search view: finds a customer by id, tenant, address or request id.

import { call, explain } from "./api.js";
import { clockIn, localZone } from "./records.js";
import { refusalsTable } from "./refusals.js";
import { addressOf, fill, submitTo } from "./route.js";
import { byId, make, notice, pill } from "./view.js";

/** @typedef {{kind: string, id: string, partial?: boolean, refusal?: import("./refusals.js").Row}} Match */
/** @typedef {{matches: Match[], missing?: {reason: string}[], note?: string}} Found */

const form = /** @type {HTMLFormElement} */ (byId("find"));
submitTo(form, "search");

/** @param {Match} match */
const pageOf = (match) => addressOf("customer", { [match.kind]: match.id });

/** @param {URLSearchParams} parameters */
export async function showSearch(parameters) {
  const text = fill(form, parameters).q.trim();
  const status = byId("search-status");
  byId("search-warnings").replaceChildren();
  byId("matches").replaceChildren();
  if (!text) {
    status.textContent = "Enter a client's id, a tenant, an address or a request id.";
    return;
  }

  status.textContent = "Searching…";
  const address = location.href;
  /** @type {Found|Error} */
  const found = await call(`v1/search?${new URLSearchParams({ q: text })}`);
  if (location.href !== address) return;
  if (found instanceof Error) {
    status.textContent = explain(found);
    return;
  }

  const { matches, missing = [] } = found;
  const certain = matches.length === 1 && !matches[0].partial && !matches[0].refusal && missing.length === 0;
  if (certain) {
    location.replace(pageOf(matches[0])); // so that Back does not come here and leave again
    return;
  }
  byId("search-warnings").replaceChildren(...missing.map(({ reason }) => notice("warn", reason)));
  status.textContent = `${["Nothing matches.", "1 match."][matches.length] ?? `${matches.length} matches.`} ${found.note ?? ""}`;
  byId("matches").replaceChildren(...(matches.length > 0 ? matches.map((match) => matchItem(match, text)) : [unseenItem(text)]));
  byId("matches").querySelector("a")?.focus();
}

/** @param {Match} match @param {string} text */
function matchItem(match, text) {
  const item = make("li", {}, make("a", { href: pageOf(match) }, make("bdi", {}, match.id)), pill("soft", match.kind));
  if (match.refusal) item.append(refusalsTable([match.refusal], clockIn(localZone), text));
  return item;
}

/** A customer can be given limits, or be blocked, before its first request. @param {string} id */
function unseenItem(id) {
  const link = (/** @type {string} */ kind) => make("a", { href: pageOf({ kind, id }) }, `as a ${kind}`);
  return make("li", {}, "Open it anyway, ", link("client"), " or ", link("tenant"), ".");
}
