// Draws the charts of a replay report from the JSON in the page.

/**
 * @typedef {object} ReplayCharts
 * @property {string} per The width of one step in time.
 * @property {number[]} times
 * @property {number[]} allowed
 * @property {number[]} delayed
 * @property {number[]} refused
 * @property {{title: string, axis: string, limit: string, bars: DistributionData["bars"]}[]} peaks
 */

(() => {
  "use strict";

  /** @type {ReplayCharts} */
  const data = JSON.parse(document.getElementById("charts")?.textContent ?? "");

  /** @type {Series[]} */
  const series = [
    { name: "Allowed", tone: "good", values: data.allowed },
    { name: "Delayed", tone: "warn", values: data.delayed },
    { name: "Refused", tone: "bad", values: data.refused },
  ];
  sluiceChart.timeSeries(/** @type {HTMLElement} */ (document.getElementById("timeline")), {
    title: "Requests over time",
    unit: `Requests in each ${data.per}`,
    times: data.times,
    series: series.filter(({ values }) => values.some(Boolean)),
    stacked: true,
    utc: true,
    height: 240,
  });

  document.querySelectorAll(".peak").forEach((el, i) => {
    const { title, axis, limit, bars } = data.peaks[i];
    sluiceChart.distribution(/** @type {HTMLElement} */ (el), { title, axis, bars, unit: "Clients", limit: { label: limit } });
  });
})();
