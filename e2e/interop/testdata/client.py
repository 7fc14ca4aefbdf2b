"""Sends the test's requests on one connection. Its arguments are a URL and a certificate."""

import http.client
import ssl
import sys

scheme, host = sys.argv[1].split("://")
if scheme == "https":
    connection = http.client.HTTPSConnection(host, context=ssl.create_default_context(cafile=sys.argv[2]))
else:
    connection = http.client.HTTPConnection(host)
connection.connect()
connection.auto_open = False  # fail if the connection is not kept

for method, path, body in [
    ("GET", "/", None),
    ("POST", "/", b"{}"),  # http.client sends this apart from the head
    ("PUT", "/upload", iter([b"x" * 50_000] * 2)),  # and this in chunks
    ("GET", "/large", None),
    ("HEAD", "/large", None),
    ("POST", "/closed", b"{}"),
    ("GET", "/", None),
]:
    connection.request(method, path, body)
    reply = connection.getresponse()
    summary = reply.read().decode()
    if "RATE_LIMIT_EXCEEDED" in summary:
        summary = "refused"
    elif path == "/large":
        summary = len(summary)
    print(reply.status, reply.getheader("X-RateLimit-Limit"), summary)
