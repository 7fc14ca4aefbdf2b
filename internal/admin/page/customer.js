// The Customer view: all that Sluice knows of one client, tenant or address.

import { drawActivity } from "./activity.js";
import { drawAllowances, readTypedKeys } from "./allowances.js";
import { call, explain } from "./api.js";
import { changeButton } from "./change.js";
import { block, purge } from "./changes.js";
import { drawControls, drawHistory } from "./controls.js";
import { clockIn, localZone } from "./records.js";
import { refusalsTable } from "./refusals.js";
import { addressOf, queryOf } from "./route.js";
import { byId, make, notice, pill, timeOfDay } from "./view.js";

/** @typedef {"client"|"tenant"|"address"} Kind */
/**
 * @typedef {object} Customer The reply to GET /v1/clients/ID.
 * @property {Kind} kind
 * @property {string} id
 * @property {boolean} known
 * @property {string} plan
 * @property {"policy"|"seen"|"given"|"unknown"} plan_source
 * @property {string} [tenant]
 * @property {number} [billing_day]
 * @property {number} [last_seen]
 * @property {string} [address]
 * @property {string[]} [clients]
 * @property {import("./allowances.js").Allowance[]} rules
 * @property {import("./refusals.js").Row[]} refusals
 * @property {import("./controls.js").Control[]} controls
 * @property {{part: string, reason: string}[]} missing
 */
/**
 * @typedef {object} Visit One stay on a customer's page. A reply for an earlier visit is dropped.
 * @property {Kind} kind
 * @property {string} id
 * @property {string} plan The plan that the operator has stated, or "".
 * @property {import("./live.js").Live} live
 * @property {Map<string, Record<string, string>>} typedKeys By rule. They may be credentials, so they are in no address.
 * @property {() => Promise<void>} refresh
 * @property {(sentences: string[], tone: Tone) => void} report Shows what came of a change.
 */

const COLLECTIONS = { client: "clients", tenant: "tenants", address: "addresses" };
const PLAN_SOURCES = { policy: "from the policy", seen: "as last seen", given: "as you stated", unknown: "" };
const clock = clockIn(localZone);

/** @type {Visit|null} */
let current = null;
let loads = 0;

/** @param {URLSearchParams} parameters @param {import("./live.js").Live} live */
export function showCustomer(parameters, live) {
  const kinds = /** @type {Kind[]} */ (Object.keys(COLLECTIONS));
  const kind = kinds.find((name) => parameters.get(name));
  if (!kind) {
    location.replace(addressOf("search", {}));
    return;
  }
  /** @type {Visit} */
  const visit = {
    kind,
    id: parameters.get(kind) ?? "",
    plan: parameters.get("plan") ?? "",
    live,
    typedKeys: new Map(),
    refresh: () => load(visit),
    report: (sentences, tone) => report(visit, sentences, tone),
  };
  current = visit;

  // Nothing of the last customer may stay on show, least of all its buttons.
  byId("customer-body").hidden = true;
  for (const id of ["customer-facts", "customer-actions", "customer-warnings", "customer-outcome"]) byId(id).replaceChildren();
  document.title = `${visit.id} · Sluice`;
  byId("customer-name").replaceChildren(make("bdi", {}, visit.id), pill("soft", kind));
  byId("customer-name").focus();
  byId("customer-refresh").onclick = visit.refresh;
  load(visit);
}

// A dialog that was opened for one customer must not stay over another's page.
addEventListener("hashchange", () => document.querySelector("dialog")?.close());

/** @param {Visit} visit */
async function load(visit) {
  if (visit !== current) return;
  loads++;
  const mine = loads;
  const isLatest = () => mine === loads;
  const status = byId("customer-status");
  const body = byId("customer-body");
  Object.assign(status, { className: "hint", textContent: "Loading…" });
  body.ariaBusy = "true";

  const path = `v1/${COLLECTIONS[visit.kind]}/${encodeURIComponent(visit.id)}?${queryOf({ plan: visit.plan })}`;
  /** @type {[Customer|Error, import("./allowances.js").Allowance[]]} */
  const [customer, typed] = await Promise.all([call(path), readTypedKeys(visit)]);
  if (!isLatest()) return;
  body.ariaBusy = "false";
  body.hidden = customer instanceof Error;
  if (customer instanceof Error) {
    Object.assign(status, { className: "error", textContent: explain(customer) });
    return;
  }

  status.textContent = `As of ${timeOfDay(Date.now() / 1000)}. Times are in ${localZone} time.`;
  drawFacts(customer, visit);
  drawActions(customer, visit);
  drawWarnings(customer);
  drawAllowances(customer.rules, typed, visit);
  drawControls(customer.controls, whyMissing(customer, "controls"), visit);
  drawRefusals(customer);
  drawHistory(visit, isLatest);
  drawActivity(visit, isLatest);
}

/** Says what a part of the reply lacks, or returns "". @param {Customer} customer @param {string} part */
const whyMissing = (customer, part) => customer.missing.filter((gap) => gap.part === part).map((gap) => gap.reason).join(" ");

/** @param {Visit} visit @param {string[]} sentences @param {Tone} tone */
function report(visit, [first, ...remarks], tone) {
  if (visit !== current) return;
  const outcome = notice(tone, first);
  outcome.append(...remarks.map((remark) => make("span", { className: "remark" }, remark)));
  byId("customer-outcome").replaceChildren(outcome);
  byId("customer-outcome").focus();
}

/** @param {Kind} kind @param {string} id */
const linkTo = (kind, id) => make("a", { href: addressOf("customer", { [kind]: id }) }, make("bdi", {}, id));

/** @param {Customer} customer @param {Visit} visit */
function drawFacts(customer, visit) {
  const facts = byId("customer-facts");
  /** @param {string} name @param {...(Node|string)} value */
  const add = (name, ...value) => facts.append(make("div", {}, make("dt", {}, name), make("dd", {}, ...value)));

  facts.replaceChildren();
  add("Plan", ...planFact(customer, visit));
  if (customer.tenant && customer.kind !== "tenant") add("Tenant", linkTo("tenant", customer.tenant));
  if (customer.billing_day) add("Billing day", String(customer.billing_day));
  add("Last seen", customer.last_seen ? clock(customer.last_seen) : "Not known");
  if (customer.address && customer.kind !== "address") add("Last address", linkTo("address", customer.address));
  if (customer.clients?.length) add("Clients", ...customer.clients.map((id) => linkTo("client", id)));
}

/** Where Sluice does not know the plan, the operator can state one. @param {Customer} customer @param {Visit} visit */
function planFact({ plan, plan_source: source }, visit) {
  const fact = [make("b", {}, source === "unknown" ? "Not known" : plan || "None"), make("span", { className: "hint" }, PLAN_SOURCES[source])];
  const plans = new Set(visit.live.rules.flatMap((rule) => rule.tiers.map((tier) => tier.plan)));
  plans.delete("");
  if (source === "policy" || source === "seen" || plans.size === 0) return fact;

  const links = [...plans].map((name) => make("a", { href: addressOf("customer", { [visit.kind]: visit.id, plan: name }) }, name));
  return [...fact, make("span", { className: "links hint" }, "Show it on plan", ...links)];
}

/** @param {Customer} customer @param {Visit} visit */
function drawActions(customer, visit) {
  const actions = byId("customer-actions");
  actions.replaceChildren();
  if (!visit.live.operator.may_change) return;
  const mayBeCached = customer.kind === "client" && customer.plan_source !== "policy" && visit.live.policy.has_lookup;
  if (mayBeCached) actions.append(changeButton(purge(customer.id), visit));
  actions.append(changeButton(block(customer.kind, customer.id), visit));
}

/** @param {Customer} customer */
function drawWarnings(customer) {
  const warnings = [];
  for (const control of customer.controls) {
    if (control.kind !== "block") continue;
    const until = control.ends ? clock(control.ends) : "the block is revoked";
    const from = control.address ? ` from ${control.address}` : "";
    warnings.push(notice("bad", `Blocked: requests${from} get 403 until ${until}.`));
  }
  const noProfile = whyMissing(customer, "profile");
  if (noProfile) {
    warnings.push(notice("warn", noProfile));
  } else if (!customer.known && customer.kind !== "address") {
    warnings.push(notice("warn", `The policy does not list this ${customer.kind}, and Sluice remembers no request of it. Check the spelling.`));
  }
  const noUsage = whyMissing(customer, "usage");
  if (noUsage) warnings.push(notice("warn", noUsage));
  byId("customer-warnings").replaceChildren(...warnings);
}

/** @param {Customer} customer */
function drawRefusals(customer) {
  byId("customer-refusals").replaceChildren(refusalsTable(customer.refusals, clock, ""));
  const none = customer.refusals.length > 0 ? "" : "No refusal is on record.";
  byId("customer-refusals-status").textContent = whyMissing(customer, "refusals") || none;
  byId("customer-all-refusals").setAttribute("href", addressOf("refusals", { [customer.kind]: customer.id }));
}
