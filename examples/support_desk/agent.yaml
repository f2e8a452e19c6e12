description: A support desk that exports orders and pays refunds.
tools: [export_orders, refund, ask_user]
needs_approval: [refund]
store: .ezai/desk.db           # a run that waits is only rows in here
limits:
  max_turns: 10
budgets:
  - name: daily
    max_total_tokens: 200000
    per: user
    period: day
