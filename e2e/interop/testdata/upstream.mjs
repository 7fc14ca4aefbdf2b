import { createServer } from "node:http";

const server = createServer((request, reply) => {
  request.resume().on("end", () => {
    reply.setHeader("Content-Type", "text/plain");
    if (request.url === "/large") {
      for (let i = 0; i < 1024; i++) {
        reply.write("x".repeat(1024));
      }
      reply.end();
    } else {
      reply.end(`${request.method} ${request.headers["x-forwarded-for"]}`);
    }
  });
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
