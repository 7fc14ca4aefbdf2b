// Ask Sluice before sending mail: node check.mjs CLIENT COUNT

const sluice = process.env.SLUICE_URL ?? "http://127.0.0.1:8081";

/**
 * @param {string} client
 * @param {number} mails
 * @returns {Promise<{allowed: boolean, note: string}>}
 */
async function maySend(client, mails) {
  const reply = await fetch(`${sluice}/v1/check`, {
    method: "POST",
    body: JSON.stringify({ rule: "mail", key: client, cost: mails }),
    signal: AbortSignal.timeout(5000),
  });
  /** @type {{remaining?: number, error?: {message: string}}} */
  const answer = await reply.json();
  if (reply.ok) return { allowed: true, note: `${answer.remaining} left` };
  if (reply.status === 429 || reply.status === 413) return { allowed: false, note: `${answer.error?.message}` };
  throw new Error(answer.error?.message);
}

const { allowed, note } = await maySend(String(process.argv[2]), Number(process.argv[3]));
console.log(allowed ? "allowed:" : "refused:", note);
