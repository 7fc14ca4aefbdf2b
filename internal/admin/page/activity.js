// The chart of a customer's recent use, from the ledger.

import { call, explain } from "./api.js";
import { addressOf } from "./route.js";
import { byId, count } from "./view.js";

/** @typedef {Record<"hour"|"requests"|"failed"|"refused", number>} Row */
/** @typedef {import("./records.js").Coverage & {from: number, rows: Row[]}} Report */

const HOURS = 48;
const HOUR = 3600;

/** @param {import("./customer.js").Visit} visit @param {() => boolean} isLatest */
export async function drawActivity({ kind, id }, isLatest) {
  const chart = byId("activity");
  const status = byId("activity-status");
  const longer = byId("activity-longer");
  chart.hidden = true;
  longer.hidden = kind !== "client";
  longer.setAttribute("href", addressOf("usage", { client: id }));
  if (kind === "address") {
    status.textContent = "Sluice keeps no history of use by address.";
    return;
  }

  status.textContent = "Loading…";
  const now = Math.floor(Date.now() / 1000);
  const query = new URLSearchParams({ by: "hour", [kind]: id, from: String(now - (HOURS - 1) * HOUR), to: String(now + HOUR) });
  /** @type {Report|Error} */
  const report = await call(`v1/report?${query}`);
  if (!isLatest()) return;
  if (report instanceof Error) {
    status.textContent = explain(report);
    return;
  }
  chart.hidden = false;
  drawChart(chart, report);

  const sum = (/** @type {"requests"|"refused"} */ counter) => count(report.rows.reduce((total, row) => total + row[counter], 0));
  const scope = report.shared ? "on every instance" : "on this instance alone";
  const loss = report.complete ? "" : " Some records of this time were lost.";
  status.textContent = `${sum("requests")} admitted and ${sum("refused")} refused, ${scope}.${loss}`;
}

/** @param {HTMLElement} chart @param {Report} report Its "from" is the start of an hour. */
function drawChart(chart, { from, rows }) {
  const starts = Array.from({ length: HOURS }, (_, i) => from + i * HOUR);
  const byHour = new Map(rows.map((row) => [row.hour, row]));
  /** @param {string} name @param {Tone} tone @param {(row: Row) => number} value @returns {Series} */
  const series = (name, tone, value) => ({
    name,
    tone,
    values: starts.map((start) => {
      const row = byHour.get(start);
      return row ? value(row) : 0;
    }),
  });
  /** @param {number} start @param {Intl.DateTimeFormatOptions} format */
  const inWords = (start, format) => new Date(start * 1000).toLocaleString("en-GB", format);

  sluiceChart.columns(chart, {
    title: "Requests each hour",
    unit: "Requests an hour",
    height: 170,
    empty: "None in this time",
    series: [
      series("Served", "good", (row) => row.requests - row.failed),
      series("Failed", "warn", (row) => row.failed),
      series("Refused", "bad", (row) => row.refused),
    ],
    columns: starts.map((start) => ({
      label: inWords(start, { weekday: "short", hour: "2-digit", minute: "2-digit" }),
      title: inWords(start, { dateStyle: "medium", timeStyle: "short" }),
    })),
  });
}
