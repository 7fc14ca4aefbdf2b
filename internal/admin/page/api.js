// Calls to the admin listener. Paths are relative, so the page also works
// behind a proxy that serves it under a prefix.

/** A reply other than 200. */
export class Refusal extends Error {
  /** @param {number} status @param {string} code @param {string} message */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

const TOKEN = "sluice-admin-token";

/** @param {string} token */
export const rememberToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/**
 * Sends a GET, or a POST if there is a body. It throws a Refusal for any reply but a success.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {object} [body]
 */
export async function send(path, signal, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  // A header is a string of bytes, and the server compares them as UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN) ?? ""));
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const reply = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => null);
  throw new Refusal(reply.status, problem?.error?.code ?? "", problem?.error?.message ?? `The server answered ${reply.status}.`);
}

/**
 * Sends a request that takes the server no time, and returns the decoded reply.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
export async function call(path, body) {
  const reply = await send(path, AbortSignal.timeout(10_000), body);
  return reply.json();
}

/** Says why a request failed. @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "This instance is not answering.");
