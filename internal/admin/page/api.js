// Calls to the admin listener. Paths are relative, so the page also works
// behind a proxy that serves it under a prefix.

/** A reply that is not a success. */
export class Refusal extends Error {
  /** @param {number} status @param {string} code @param {string} message */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @typedef {{method: "POST"|"DELETE", body?: object, idempotencyKey: string}} Write */

const TOKEN = "sluice-admin-token";

/** @param {string} token */
export const rememberToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/**
 * Sends a GET, unless there is a write. It throws a Refusal for any reply but a success.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {Write} [write]
 */
export async function send(path, signal, write) {
  const headers = new Headers();
  // A header is a string of bytes, and the server compares them as UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN) ?? ""));
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (write) {
    headers.set("Content-Type", "application/json");
    headers.set("Idempotency-Key", write.idempotencyKey);
  }

  const reply = await fetch(path, { method: write?.method, body: JSON.stringify(write?.body), headers, signal });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => null);
  throw new Refusal(reply.status, problem?.error?.code ?? "", problem?.error?.message ?? `The server answered ${reply.status}.`);
}

/**
 * Returns the decoded reply to a request, or why there is none. It does not throw.
 * @template Reply
 * @param {string} path
 * @param {Write} [write]
 * @returns {Promise<Reply|Error>}
 */
export async function call(path, write) {
  try {
    const reply = await send(path, AbortSignal.timeout(30_000), write);
    return await reply.json();
  } catch (error) {
    return /** @type {Error} */ (error);
  }
}

/** Says why a request failed. @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "This instance is not answering.");
