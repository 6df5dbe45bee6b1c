given:
  invoices: { rows: [{ number: INV-1, amount: "10.00" }, { number: INV-2, amount: "-5.00" }] }
tests:
  - name: each invoice is posted
    given: { post: 201 }
    expect: { writes: { post: 2 } }

  - name: an invoice that an earlier run has delivered is skipped
    delivered: [INV-1]
    given: { post: 201 }
    expect: { items: [{ status: skipped }, { status: succeeded }] }

  - name: a doubt is resolved and a refused invoice is corrected, and each arrives once
    given: { post: [error_after, 422, 201] }
    expect: { status: PARTIAL, items: [{ status: in_doubt }, { status: failed }] }
    resume:
      - { with: skip, item: INV-1, expect: { status: PARTIAL } }
      - { items: [{ number: INV-2, amount: "5.00" }], expect: { writes: { post: 2 } } }
