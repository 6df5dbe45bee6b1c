given:
  "*": ok
  invoices:
    rows:
      - { number: "1", product: Widget, quantity: "3" }
      - { number: "2", product: Doohickey, quantity: "1" }
      - { number: "3", product: Widget, quantity: "1" }
      - { number: "4", product: Widget, quantity: "2" }
tests:
  - name: the price list is made, the bad row is noted, and the busy ledger is tried again
    given:
      read_prices: [error, { value: { Widget: "19.90" } }]
    expect:
      runs: { write_prices: 1, ledger: 5 }
      elapsed: 1500ms
      output: { posted: 3, rejected: [{ number: "2", cause: { contains: no price for Doohickey } }] }

  - name: a price list that stays unreadable stops the batch
    given: { read_prices: error }
    expect: { status: FAILED, calls: [read_prices, write_prices, read_prices] }
