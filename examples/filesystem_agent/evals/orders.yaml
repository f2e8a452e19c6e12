- name: looks an order up
  input: What is the status of order A100?
  calls:
    find_order: {order_id: A100}
  matches: pack(ing|ed)
  never_calls: refund

- name: admits that an order is unknown
  input: What is the status of order Z9?
  judge: The answer says that there is no such order, and invents no status.
