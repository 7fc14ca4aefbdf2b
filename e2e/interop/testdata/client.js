/**
 * Sends the test's requests with fetch, in Node or in a browser.
 * @param {string} base
 * @returns {Promise<string>} a line for each reply
 */
async function visit(base) {
  /** @type {[string, RequestInit][]} */
  const requests = [
    ["/", {}],
    ["/", { method: "POST", body: "{}" }],
    ["/upload", { method: "PUT", body: "x".repeat(100_000) }],
    ["/large", {}],
    ["/large", { method: "HEAD" }],
    ["/closed", { method: "POST", body: "{}" }],
    ["/", {}],
  ];
  let printed = "";
  for (const [path, options] of requests) {
    const reply = await fetch(base + path, options);
    let summary = await reply.text();
    if (summary.includes("RATE_LIMIT_EXCEEDED")) {
      summary = "refused";
    } else if (path === "/large") {
      summary = String(summary.length);
    }
    printed += `${reply.status} ${reply.headers.get("X-RateLimit-Limit")} ${summary}\n`;
  }
  return printed;
}
