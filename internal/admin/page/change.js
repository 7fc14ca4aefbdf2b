// The dialog in which an operator confirms a change.

import { call, explain, Refusal } from "./api.js";
import { byId, make } from "./view.js";

/** @typedef {import("./customer.js").Visit} Visit */
/** @typedef {{shared: boolean, ends?: number|null, cleared?: boolean, purged?: number, note?: string, remarks?: string[]}} Reply */
/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} [hint]
 * @property {boolean} [required]
 * @property {boolean} [number]
 * @property {{value: string, text: string}[]} [choices]
 */
/**
 * @typedef {object} Change
 * @property {string} verb What its buttons say.
 * @property {string} title
 * @property {string} effect
 * @property {boolean} [dangerous]
 * @property {Field[]} fields
 * @property {string} path
 * @property {(values: Record<string, string>) => object} [body] What to POST. A change without one is a DELETE.
 * @property {(reply: Reply) => string} outcome
 * @property {(reply: Reply) => boolean} [didNothing]
 */

const dialog = /** @type {HTMLDialogElement} */ (byId("change"));
const form = /** @type {HTMLFormElement} */ (dialog.querySelector("form"));
const confirmButton = byId("change-confirm");
const problem = byId("change-error");
byId("change-cancel").onclick = () => dialog.close();

/** @param {Change} change @param {Visit} visit */
export function changeButton(change, visit) {
  const className = change.dangerous ? "danger" : "";
  const button = make("button", { type: "button", className, ariaLabel: change.title, onclick: () => open(change, visit) }, change.verb);
  button.dataset.change = change.verb.toLowerCase();
  return button;
}

/** crypto.randomUUID would do, but a page that is served over plain HTTP lacks it. */
const newIdempotencyKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {Change} change @param {Visit} visit */
function open(change, visit) {
  byId("change-title").textContent = change.title;
  byId("change-effect").textContent = change.effect;
  byId("change-fields").replaceChildren(...change.fields.map(labelFor));
  Object.assign(confirmButton, { className: change.dangerous ? "danger" : "primary", textContent: change.verb });
  problem.textContent = "";
  form.ariaBusy = "false";

  // Every try from this dialog has the same key, so a lost reply cannot lead to two grants.
  const idempotencyKey = newIdempotencyKey();
  let sending = false;
  /** @param {SubmitEvent} event */
  const submit = async (event) => {
    event.preventDefault();
    if (sending) return;
    sending = true;
    form.ariaBusy = "true";
    problem.textContent = "";
    const body = change.body?.(formValues());
    /** @type {Reply|Error} */
    const reply = await call(change.path, { method: body ? "POST" : "DELETE", body, idempotencyKey });
    sending = false;

    // The operator may have closed the dialog meanwhile, or opened it for another change.
    const stillOpen = dialog.open && form.onsubmit === submit;
    if (stillOpen && reply instanceof Error) {
      form.ariaBusy = "false";
      problem.textContent = explainFailure(reply);
      // Unless the request was turned down, it may have changed something.
      if (!(reply instanceof Refusal) || reply.status >= 500) visit.refresh();
      return;
    }
    if (stillOpen) dialog.close();
    showOutcome(change, reply, visit);
  };
  form.onsubmit = submit;
  dialog.showModal();
}

/** @param {Change} change @param {Reply|Error} reply @param {Visit} visit */
function showOutcome(change, reply, visit) {
  visit.refresh();
  if (reply instanceof Error) {
    visit.report([`${change.title}: ${explainFailure(reply)}`], "bad");
    return;
  }
  // A control's "note" is the operator's own. In other replies it is Sluice's remark.
  const isControl = "kind" in reply;
  const remarks = [...(reply.remarks ?? []), ...(reply.note && !isControl ? [reply.note] : [])];
  visit.report([change.outcome(reply), ...remarks], change.didNothing?.(reply) ? "warn" : "good");
}

/** @param {Error} error */
function explainFailure(error) {
  if (!(error instanceof Refusal)) return "No reply came, so the change may or may not have been made. It is safe to try again in the same dialog.";
  if (error.code === "IDEMPOTENCY_KEY_REUSED") return "An earlier try went through, with other values. Cancel to see it.";
  return explain(error);
}

function formValues() {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
}

/** @param {Field} field */
function labelFor(field) {
  return make("label", {}, field.label, inputFor(field), field.hint ? make("small", {}, field.hint) : "");
}

/** @param {Field} field */
function inputFor({ name, required = false, number, choices }) {
  if (choices) return make("select", { name }, ...choices.map(({ value, text }) => make("option", { value }, text)));
  if (number) return make("input", { name, required, type: "number", min: "1" });
  return make("input", { name, required, autocomplete: "off", autocapitalize: "off" });
}
