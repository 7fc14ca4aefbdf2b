# Every algorithm, and several kinds of key. The limits are slow, so that
# nothing refills while the test runs.
listen: 127.0.0.1:0
upstream: ${UPSTREAM}
trusted_proxies: [127.0.0.1]
store: {url: "${REDIS}", timeout: 10s}
clients:
  list: [{id: acme, api_key: the-key-of-acme-for-tests, plan: pro}]
rules:
  - {name: token-bucket, match: {paths: [/token-bucket]}, key: client, limits: [{rate: 5/300d, algorithm: token-bucket}]}
  - {name: gcra, match: {paths: [/gcra]}, key: ip, limits: [{rate: 5/300d, algorithm: gcra}]}
  - {name: fixed-window, match: {paths: [/fixed-window]}, key: "header:X-Team", limits: [{rate: 5/300d, algorithm: fixed-window}]}
  - {name: sliding-log, match: {paths: [/sliding-log]}, key: global, limits: [{rate: 5/300d, algorithm: sliding-log}]}
  - {name: sliding-counter, match: {paths: [/sliding-counter]}, key: [client, method], limits: [{rate: 5/300d, algorithm: sliding-counter}]}
  - {name: leaky-bucket, match: {paths: [/leaky-bucket]}, key: client, limits: [{rate: 5/300d, algorithm: leaky-bucket, queue: 0}]}
  - {name: stacked, match: {paths: [/stacked]}, key: client, limits: [{rate: 5/300d, name: yearly}, {rate: 4/100d, algorithm: gcra}]}
  - {name: concurrent, match: {paths: [/concurrent]}, key: client, limits: [{concurrent: 2}]}
