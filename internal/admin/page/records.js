// What the views of records share: asking the database, and saying how far its answer can be trusted.

import { explain, Refusal, send } from "./api.js";
import { make, notice } from "./view.js";

/** @typedef {{timezone: string, shared: boolean, complete: boolean}} Coverage */
/** @typedef {<Answer>(path: string) => Promise<Answer>} Get */

/** A question that the page itself turns down. */
export class Mistake extends Error {}

/** A view that has a form, a .status line, and an .answer with .warnings. */
export class RecordsView {
  #asking = new AbortController();

  /** @param {HTMLElement} root */
  constructor(root) {
    const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (root.querySelector(selector));
    this.form = /** @type {HTMLFormElement} */ (part("form"));
    this.status = part(".status");
    this.answer = part(".answer");
    this.warnings = part(".warnings");
  }

  /**
   * Asks a question, and draws its answer. A later call abandons an earlier one.
   * @template {{coverage: Coverage}} Answer
   * @param {(get: Get) => Promise<Answer>} ask
   * @param {(answer: Answer) => string} draw Returns a sentence on what is shown.
   */
  async load(ask, draw) {
    this.#asking.abort();
    this.#asking = new AbortController();
    const { signal } = this.#asking;
    this.#say("hint", "Loading…");
    this.answer.ariaBusy = "true";
    const answer = await ask(async (path) => (await send(path, signal)).json()).catch((/** @type {Error} */ error) => error);
    if (signal.aborted) return;

    this.answer.ariaBusy = "false";
    this.answer.hidden = answer instanceof Error;
    const off = answer instanceof Refusal && answer.code === "RECORDS_OFF";
    this.form.hidden = off;
    if (answer instanceof Error) {
      this.#say(off ? "notice tone-soft" : "error", answer instanceof Mistake ? answer.message : explain(answer));
      return;
    }
    const { timezone, shared, complete } = answer.coverage;
    const loss = notice("warn", "Incomplete: some records of this time were lost, or are no longer kept.");
    this.warnings.replaceChildren(...(complete ? [] : [loss]));
    this.#say("hint", `${draw(answer)} ${shared ? "From every instance" : "From this instance alone"}, in ${timezone} time.`);
  }

  /** @param {string} className @param {string} text */
  #say(className, text) {
    Object.assign(this.status, { className: `status ${className}`, textContent: text });
  }
}

/**
 * A cell with a name, which is isolated so that its direction of writing cannot reorder its neighbours.
 * @param {string} name
 * @param {string} [href]
 */
export function nameCell(name, href) {
  const text = make("bdi", {}, name);
  return make("td", { className: "name" }, href ? make("a", { href }, text) : text);
}

export const localZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Returns a function that writes Unix seconds as 2024-03-01 14:03:07. @param {string} timeZone */
export function clockIn(timeZone) {
  // Swedish dates are those of ISO 8601.
  const format = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "medium" });
  return (/** @type {number} */ seconds) => format.format(seconds * 1000);
}
