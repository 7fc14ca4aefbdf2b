// The state of the store. Redis is probed, since without traffic nothing else would show that it has stopped.

import { call } from "./api.js";
import { byId, count, duration, notice } from "./view.js";

/** @typedef {import("./live.js").Live} Live */

/** @type {Record<string, string>} */
const FAULTS = {
  unreachable: "Redis is not answering",
  out_of_memory: "Redis is out of memory",
  read_only: "Redis is read-only",
  refusing: "Redis refuses commands",
};

/** What the latest probe found, or "" if that is not known. */
let health = "";
let probing = false;

/** Starts a probe, unless one is under way. @param {Live} live */
export async function watchStore(live) {
  if (!live.store.redis) return;
  if (probing) {
    // The last one has taken a whole interval, so an earlier "well" is out of date.
    if (health === "well") health = "";
    return;
  }
  probing = true;
  /** @type {{health: string}|Error} */
  const reply = await call("page/store");
  probing = false;
  health = reply instanceof Error ? "" : reply.health;
  drawStore(live);
}

/** @param {Live} live @returns {{tone: Tone, state: string}} */
function stateOf({ store, recent }) {
  if (!store.redis) return { tone: "good", state: "In memory" };
  if (FAULTS[health]) return { tone: "bad", state: FAULTS[health] };
  if (store.breaker_open) return { tone: "bad", state: "Redis is bypassed" };
  if (recent.store_errors > 0) return { tone: "warn", state: "Redis has errors" };
  if (health === "well") return { tone: "good", state: "Redis is well" };
  return { tone: "soft", state: "Waiting for Redis" };
}

/** @param {Live} live */
export function storeNotices(live) {
  const { tone, state } = stateOf(live);
  if (tone !== "bad") return [];
  return [notice(tone, `${state}. Meanwhile rules follow their failure mode, by default “${live.store.on_failure}”.`)];
}

/** @param {Live} live */
export function drawStore(live) {
  const { store, recent, whole } = live;
  const { tone, state } = stateOf(live);
  Object.assign(byId("store-state"), { className: `figure tone-${tone}`, textContent: state });

  const latency = recent.store_p99 === null ? "no recent calls" : `p99 ${duration(recent.store_p99)}`;
  byId("store-detail").textContent = store.redis
    ? `${latency} · ${count(whole.store_errors)} errors · ${count(store.keys)} local keys`
    : `${count(store.keys)} keys held · ${count(store.evicted)} evicted`;
}
