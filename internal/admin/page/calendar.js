// Dates as text, such as 2024-03-01. They have no zone: the server reads them in that of its records.

/** @param {string} date Or a month, for its first day. */
const parse = (date) => new Date(`${date.length === 7 ? `${date}-01` : date}T00:00Z`);

/** @param {Date} time */
const write = (time) => time.toISOString().slice(0, 10);

/** @param {string} date @param {number} days */
export const addDays = (date, days) => write(new Date(parse(date).getTime() + days * 86400e3));

/** The first day of the month that is so many after that of date. @param {string} date @param {number} months */
export function monthStart(date, months) {
  const time = parse(date.slice(0, 7));
  time.setUTCMonth(time.getUTCMonth() + months);
  return write(time);
}

/**
 * Lists the first day of each day or month from first to last, and stops after most.
 * @param {string} each "day" or "month"
 * @param {string} first
 * @param {string} last
 * @param {number} most
 */
export function periods(each, first, last, most) {
  const starts = [];
  let start = each === "day" ? first : monthStart(first, 0);
  while (start <= last && starts.length < most) {
    starts.push(start);
    start = each === "day" ? addDays(start, 1) : monthStart(start, 1);
  }
  return starts;
}

/** @param {string} date @param {Intl.DateTimeFormatOptions} parts */
export const inWords = (date, parts) => parse(date).toLocaleDateString("en-GB", { ...parts, timeZone: "UTC" });
