description: Handles refunds and questions about payments.
tools: [refund, find_order]    # its own, and one of its parent's
skills: [../../skills/refund-policy]
