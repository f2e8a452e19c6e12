name: support
description: Answers a bookshop's customers.
# model: openai:gpt-4o         # without one, the default of the provider whose key is set
max_tokens: 1024

tools: [find_order, open_orders, current_time]
subagents:
  billing: shared              # takes over the conversation
  researcher: forked           # sees a copy of it, and reports back

guardrails:
  - max_chars: 4000
  - redact: true               # addresses, card numbers and keys never reach the model
limits:
  max_turns: 12
  timeout_s: 300
compaction:
  at_tokens: 50000
skip:
  schedule: [history]
store: .ezai/agent.db

# skills:
#   - source: github.com/acme/agent-skills/shipping.md
#     ref: a1b2c3d4
# mcp:
#   - name: github
#     transport: stdio
#     command: ["npx", "-y", "@modelcontextprotocol/server-github"]
#     env: {GITHUB_TOKEN: "${GITHUB_TOKEN}"}
#   - .mcp.json                # or an editor's list of servers
