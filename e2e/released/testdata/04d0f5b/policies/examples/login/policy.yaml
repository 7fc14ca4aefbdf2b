# Protects a login form against password guessing.
upstream: http://127.0.0.1:3000

rules:
  # One address trying many accounts.
  - name: login
    match: {methods: [POST], paths: [/login, /forgot-password]}
    key: ip
    on_failure: closed
    limits: [{rate: 5/m, algorithm: sliding-log}]

  # Many addresses trying one account. A login that succeeds is given back.
  # For an HTML form, write form:email.
  - name: failed-logins
    match: {methods: [POST], paths: [/login]}
    key: "json:email"
    count: {status: [401, 403]}
    on_failure: closed
    private: true
    limits: [10/h]

  # Every attempt sends mail, so every attempt counts.
  - name: password-resets
    match: {methods: [POST], paths: [/forgot-password]}
    key: "json:email"
    limits: [3/h]
