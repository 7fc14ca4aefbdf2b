// Looking up one key under one rule, and resetting it.

import { call } from "./api.js";
import { byId, count, duration, limitName, make, patch } from "./view.js";

/** @typedef {{name: string, key: string[]}} KeyedRule */
/** @typedef {{name: string, unit: string, limit: number, window: string, remaining?: number, reset?: number}} Allowance */
/** @typedef {{rule: string, plan?: string, shared: boolean, limits: Allowance[]}} Usage */
/** @typedef {{rule: string, key: string|Record<string, string>, label: string}} Subject */

const form = /** @type {HTMLFormElement} */ (byId("lookup-form"));
const ruleField = /** @type {HTMLSelectElement} */ (byId("rule"));
const confirmation = /** @type {HTMLDialogElement} */ (byId("confirm"));
const partFields = () => [...byId("key-parts").querySelectorAll("input")];

/** @type {Record<string, string>} */
const LABELS = { client: "Client id or address", ip: "Address", user: "User", tenant: "Tenant", model: "Model" };

/** @type {KeyedRule[]} */
let rules = [];
/** The key that is shown, and so the one that a reset is for. @type {Subject|null} */
let shown = null;
let latest = 0;

/** @param {KeyedRule[]} current */
export function offerRules(current) {
  const first = rules.length === 0, chosen = ruleField.value;
  rules = current;
  patch(ruleField, rules.map((rule) => make("option", { value: rule.name }, rule.name)));
  const choice = (first ? rules.find((rule) => rule.key.includes("client")) : rules.find((rule) => rule.name === chosen)) ?? rules[0];
  if (choice && choice.name !== ruleField.value) ruleField.value = choice.name;
  offerParts();
}

function offerParts() {
  const parts = rules.find((rule) => rule.name === ruleField.value)?.key ?? [];
  patch(byId("key-parts"), parts.filter((part) => part !== "global").map((part) =>
    make("label", {}, LABELS[part] ?? part, make("input", {
      name: part, required: true, autocomplete: "off", spellcheck: false,
      type: /^(header|cookie|query):/.test(part) ? "password" : "text", // these may be credentials
    }))));
}

/**
 * Fills in the form for a client from a list, and sends it if that is enough.
 * @param {string} client
 * @param {string} rule The rule that refused it, or "".
 */
export function lookUp(client, rule) {
  const part = /^[\d.]+$|^[\da-f:]+\/64$/.test(client) ? /^(ip|client)$/ : /^client$/;
  const suits = (/** @type {KeyedRule} */ r) => r.key.length === 1 && part.test(r.key[0]);
  ruleField.value = rule || (rules.find((r) => r.name === ruleField.value && suits(r)) ?? rules.find(suits))?.name || ruleField.value;
  offerParts();
  for (const field of partFields()) field.value = part.test(field.name) ? client : "";
  byId("lookup").scrollIntoView({ block: "nearest" });
  const missing = partFields().find((field) => !field.value);
  (missing ?? partFields()[0] ?? ruleField).focus();
  if (missing) clear(`Rule ${ruleField.value} counts by ${missing.name}. Enter that to look ${client} up.`);
  else form.requestSubmit();
}

/** @param {string} status */
function clear(status, className = "hint") {
  shown = null;
  byId("usage").replaceChildren();
  byId("reset").hidden = true;
  Object.assign(byId("lookup-status"), { className, textContent: status });
}

/** @param {Allowance} a */
function allowanceRow({ name, unit, limit, remaining = 0, reset = 0 }) {
  const wait = Math.round(reset - Date.now() / 1000);
  const tone = remaining <= 0 ? "bad" : remaining < limit / 5 ? "warn" : "good";
  return make("div", { className: `allowance tone-${tone}` },
    make("span", {}, make("b", {}, count(remaining)), ` of ${count(limit)} ${unit} left`),
    make("small", {}, remaining < limit && wait > 0 ? `${limitName(name)} · full in ${duration(wait)}` : limitName(name)),
    make("progress", { max: limit || 1, value: Math.max(remaining, 0), ariaHidden: "true" }));
}

/**
 * @param {Subject} subject
 * @param {Promise<unknown>} request
 * @param {(usage: Usage) => string} status
 */
async function show(subject, request, status) {
  const mine = ++latest;
  const reply = await request.catch((/** @type {Error} */ error) => error);
  if (mine !== latest) return;
  if (reply instanceof Error) return clear(reply instanceof TypeError ? "This instance is not answering." : reply.message, "error");
  const usage = /** @type {Usage} */ (reply);
  shown = subject;
  byId("usage").replaceChildren(
    make("h3", {}, subject.label, " ", make("small", {}, usage.plan ? `${usage.rule} · plan ${usage.plan}` : usage.rule)),
    ...usage.limits.map(allowanceRow));
  byId("reset").hidden = usage.limits.length === 0;
  Object.assign(byId("lookup-status"), { className: "hint", textContent: status(usage) });
}

ruleField.onchange = offerParts;

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = partFields(), rule = ruleField.value;
  const single = rules.find((r) => r.name === rule)?.key.length === 1;
  const key = single ? (fields[0]?.value.trim() ?? "") : Object.fromEntries(fields.map((f) => [f.name, f.value.trim()]));
  const label = fields.map((f) => (f.type === "password" ? `that ${f.name}` : f.value.trim())).join(", ") || "everyone";
  const query = new URLSearchParams({ rule, key: typeof key === "string" ? key : JSON.stringify(key) });
  show({ rule, key, label }, call(`v1/usage?${query}`), (usage) =>
    usage.limits.length ? `As of ${new Date().toLocaleTimeString("en-GB")}.` : "This rule does not limit it.");
});

byId("reset").onclick = () => {
  if (!shown) return;
  const subject = shown;
  byId("confirm-text").textContent = `This gives ${subject.label} the full allowance of rule ${subject.rule} again. The reset is logged.`;
  confirmation.returnValue = "";
  confirmation.onclose = () => {
    if (confirmation.returnValue !== "reset") return;
    show(subject, call("v1/reset", { rule: subject.rule, key: subject.key }), (usage) =>
      usage.shared ? "Reset on every instance." : "Reset on this instance.");
  };
  confirmation.showModal();
};
