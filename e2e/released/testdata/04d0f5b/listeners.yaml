listen: 127.0.0.1:0
upstream: ${UPSTREAM}
admin: {listen: "127.0.0.1:0"}
decide: {listen: "127.0.0.1:0"}
clients:
  list: [{id: acme, api_key: the-key-of-acme-for-tests, plan: pro}]
rules:
  - {name: api, match: {paths: [/api]}, key: client, plans: {anonymous: [1/10h], pro: [100/10h]}}
  - {name: once, match: {paths: [/once]}, key: client, limits: [1/10h, 100/20h]}
  - {name: chat, match: {paths: [/v1/chat/*]}, key: client, limits: [{rate: 100000/h, unit: tokens}]}
