rules:
  - name: api
    key: client
    plans:
      anonymous: [1/h]
      pro: [100/h]
