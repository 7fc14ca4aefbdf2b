# The message of a 429 in your own words. Its code stays RATE_LIMIT_EXCEEDED, for programs.
upstream: http://127.0.0.1:3000
message: "Trop de requêtes : la limite est de {limit} par {window}. Réessayez dans {retry_after} s."

rules:
  - name: api
    limits: [3/m]
