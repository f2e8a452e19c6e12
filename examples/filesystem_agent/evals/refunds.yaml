- name: refunds a damaged book
  input:
    - Order A200 came with a torn cover.
    - Please refund all of it.
  approve:
    refund: {order_id: A200}
  calls:
    refund: {order_id: A200, amount_usd: 84}
  contains: 84
