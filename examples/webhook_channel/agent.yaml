# WEBHOOK_SECRET=... ezai dev examples/webhook_channel
name: triage
description: Sorts the events that a signed webhook delivers.
model: openai:gpt-6-luna
