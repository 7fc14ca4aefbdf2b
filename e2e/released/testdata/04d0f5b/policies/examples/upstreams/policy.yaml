# Paces calls to OpenAI, and falls back to Anthropic and then Mistral.
# Point any OpenAI SDK at http://127.0.0.1:8080/v1, with any key.
upstreams:
  - match: {paths: ["/v1/*"]}
    spill_after: 30s
    cache: {ttl: 10m}
    targets:
      - url: https://api.openai.com
        api: openai
        api_key: "${OPENAI_API_KEY}"
        limits: [500/m, {rate: 200000/m, unit: tokens}]

      # With no limits stated, they are learned from the replies.
      - url: https://api.anthropic.com
        api: anthropic
        api_key: "${ANTHROPIC_API_KEY}"
        models: {gpt-4o: claude-sonnet-4-5, gpt-4o-mini: claude-haiku-4-5}

      - url: https://api.mistral.ai
        api: mistral
        api_key: "${MISTRAL_API_KEY}"
        models: {gpt-4o: mistral-large-latest, gpt-4o-mini: mistral-small-latest}
        limits: [1/s]
