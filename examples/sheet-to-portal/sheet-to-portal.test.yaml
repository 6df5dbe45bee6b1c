given:
  "*": ok
  rows:
    rows:
      - { Number: "0031", Customer: "Sample Tools ", Product: Widget, Quantity: 3, Date: "2030-03-04" }
      - { Number: "0032", Customer: Mock Motors, Product: Doohickey, Quantity: 1, Date: "2030-03-05" }
      - { Number: Total, Customer: "", Product: "", Quantity: 4, Date: "" }
  log-in/read_title: { value: New order }
  enter-order/open_form: { value: "https://portal.example.com/orders/new" }
  enter-order/count: { value: "0" }
tests:
  - name: the summary is mailed when all went well, too
    given: { enter-order/read_receipt: { value: Order received } }
    expect: { mails: [{ subject: "Orders: 0 failed" }] }

  - name: a refused order is set aside, and the line of totals is not entered
    given:
      enter-order/read_receipt: [{ value: Order received }, { value: "Refused: unknown product" }]
    expect:
      status: PARTIAL
      runs: { enter_row: 2 }
      items: [{ status: succeeded }, { key: "0032", status: failed }, { key: Total }]
      mails: [{ subject: "Orders: 1 failed" }]
