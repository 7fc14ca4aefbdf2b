// Calls to the admin listener. Paths are relative, so the page also works
// behind a proxy that serves it under a prefix.

/** A reply other than 200. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const TOKEN = "sluice-admin-token";

/** @param {string} token */
export const rememberToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/**
 * Sends a GET, or a POST if there is a body, and returns the decoded reply.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
export async function call(path, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  // A header is a string of bytes, and the server compares them as UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN) ?? ""));
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const reply = await fetch(path, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(10_000),
  });
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => null);
  throw new Refusal(reply.status, problem?.error?.message ?? `The server answered ${reply.status}.`);
}
