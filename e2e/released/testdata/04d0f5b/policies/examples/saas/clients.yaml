# Sample keys. For real ones write api_key_sha256, so that this file holds no secret:
#   printf %s "$KEY" | sha256sum
- {id: hobby, api_key: sample-free-key, plan: free}
- {id: initech, api_key: sample-initech-key, plan: free}
- {id: acme, api_key: sample-pro-key, plan: pro}
- {id: globex, api_key: sample-enterprise-key, plan: enterprise}
