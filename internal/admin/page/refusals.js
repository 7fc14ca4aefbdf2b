// The Refusals view: who was turned away, when and why.

import { clockIn, nameCell, RecordsView } from "./records.js";
import { addressOf, fill, queryOf, submitTo } from "./route.js";
import { byId, count, figure, limitName, make, table } from "./view.js";

/** @typedef {Record<"client"|"tenant"|"address"|"rule"|"limit"|"code", string> & Record<"time"|"last_time"|"status"|"count", number> & {request_ids: string[]}} Row */
/** @typedef {import("./records.js").Coverage & {refusals: Row[], more: boolean, note?: string}} Found */

const MORE_ROWS = 1000;

const view = new RecordsView(byId("refusals-view"));
submitTo(view.form, "refusals");

/** @param {URLSearchParams} parameters */
export function showRefusals(parameters) {
  const search = fill(view.form, parameters);
  // These come from links, and the form has no field for them.
  for (const name of ["from", "to", "n"]) search[name] = parameters.get(name) ?? "";
  view.load(
    async (get) => ({ coverage: /** @type {Found} */ (await get(`v1/refusals?${queryOf(search)}`)) }),
    ({ coverage }) => draw(coverage, search),
  );
}

/** @param {Found} found @param {Record<string, string>} search */
function draw(found, search) {
  const rows = found.refusals;
  const clock = clockIn(found.timezone);
  byId("refusals-table").replaceChildren(refusalsTable(rows, clock, search.request_id));
  byId("refusals-none").textContent = found.note ?? "No refusal matches.";

  const more = byId("refusals-more");
  more.replaceChildren(found.more ? "Older refusals match too. " : "");
  if (found.more && rows.length < MORE_ROWS) {
    more.append(make("a", { href: addressOf("refusals", { ...search, n: String(MORE_ROWS) }) }, `Show up to ${count(MORE_ROWS)} rows`));
  }

  const total = rows.reduce((sum, row) => sum + row.count, 0);
  const from = search.from && ` from ${search.from}`, to = search.to && ` before ${search.to}`;
  return `${found.more ? "The newest " : ""}${count(total)} ${total === 1 ? "refusal" : "refusals"}${from}${to}.`;
}

/**
 * @param {Row[]} rows
 * @param {(seconds: number) => string} clock
 * @param {string} soughtID
 */
export function refusalsTable(rows, clock, soughtID) {
  /** @type {import("./view.js").Column<Row>[]} */
  const columns = [
    { heading: "Time", cell: (row) => timeCell(row, clock) },
    { heading: "Client", cell: clientCell },
    { heading: "Address", cell: (row) => nameCell(row.address || "–", row.address && addressOf("customer", { address: row.address })) },
    { heading: "Refused by", cell: causeCell },
    { heading: "Reply", cell: (row) => make("td", {}, String(row.status), make("small", {}, row.code)) },
    { heading: "Count", number: true, cell: (row) => figure(row.count) },
    { heading: "Request id", cell: (row) => idsCell(row, soughtID) },
  ];
  return table(columns, rows);
}

/** @param {Row} row @param {(seconds: number) => string} clock */
function timeCell(row, clock) {
  const cell = make("td", { className: "time" }, clock(row.time));
  if (row.last_time > row.time) cell.append(make("small", {}, `until ${clock(row.last_time).split(" ")[1]}`));
  return cell;
}

/** Only a refusal by a limit names one. @param {Row} row */
function causeCell({ rule, limit, code }) {
  if (code === "BLOCKED") return make("td", {}, "A block");
  if (code === "RATE_LIMITER_UNAVAILABLE") return make("td", { className: "name" }, "Store failed", make("small", {}, rule && `under ${rule}`));
  return make("td", { className: "name" }, rule || "–", make("small", {}, limitName(limit)));
}

/** @param {Row} row */
function clientCell({ client, tenant }) {
  if (!client) return make("td", { className: "tone-soft" }, "(unknown)");
  const cell = nameCell(client, addressOf("customer", { client }));
  if (tenant) cell.append(make("small", {}, tenant));
  return cell;
}

/** Shows the id that was sought, or else the first, and folds the others away. @param {Row} row @param {string} soughtID */
function idsCell({ request_ids: ids }, soughtID) {
  if (ids.length === 0) return make("td", {});
  const shown = Math.max(ids.indexOf(soughtID), 0);
  const code = (/** @type {string} */ id) => make("code", {}, id);
  const others = ids.filter((_, i) => i !== shown);
  const cell = make("td", {}, code(ids[shown]));
  if (others.length > 0) cell.append(make("details", {}, make("summary", {}, `${others.length} more`), ...others.map(code)));
  return cell;
}
