given:
  "*": ok
  get_credit: { body: { approved: true }, takes: 2s }
  get_freight: { body: { price: 35 }, takes: 3s }
  invoiced: { value: { status: authorized, number: 901 } }
tests:
  - name: a small order is reserved, charged and invoiced, and nobody is asked
    input: &small { id: A1, customer: Example Bakery, zip: 01310-100, total: 10000, items: [flour] }
    expect:
      calls: [get_credit, get_freight, reserve, charge, invoice]
      sent:
        charge: [{ body: { order: A1, total: 10000, freight: 35 } }]
        invoice: [{ body: { callback: { contains: /callbacks/ } } }]
      questions: []
      elapsed: 3s # credit and freight overlap
      output: { order: A1, invoice: 901 }

  - name: a customer without credit is not charged
    input: *small
    given: { get_credit: { body: { approved: false } } }
    expect: { status: FAILED, calls: [get_credit, get_freight] }

  - name: a large order waits for its approval
    input: &large { id: A2, customer: Example Bakery, zip: 01310-100, total: 12000, items: [oven] }
    given: { approve: { takes: 5h } }
    expect:
      questions: [{ question: "Approve order A2 of Example Bakery, for R$ 12000?" }]
      times: { reserve: [5h3s] }
      output: { invoice: 901 }

  - name: a rejected order reserves nothing
    input: *large
    given: { approve: rejected }
    expect: { status: FAILED, error: { kind: rejected }, calls: [get_credit, get_freight] }

  - name: an order that nobody approves in two days reserves nothing
    input: *large
    given: { approve: timeout }
    expect: { status: FAILED, error: { kind: timeout }, calls: [get_credit, get_freight] }

  - name: a declined card releases the reservation
    input: *small
    given: { charge: 402 }
    expect: { status: FAILED, saga: compensated, calls: [get_credit, get_freight, reserve, charge, release] }

  - name: a charge whose reply is lost is found, and not sent again
    input: *small
    given: { charge: lost, find_charge: { body: { count: 1 } } }
    expect: { writes: { charge: 1 }, output: { invoice: 901 } }

  - name: a charge that stays in doubt holds compensation back
    input: *small
    given: { charge: lost, find_charge: 503 }
    expect: { status: FAILED, saga: open, writes: { charge: 1 }, runs: { release: 0 } }

  - name: a denied invoice undoes everything, in reverse order
    input: *small
    given: { invoiced: { value: { status: denied } } }
    expect:
      status: FAILED
      saga: compensated
      calls: &undone [get_credit, get_freight, reserve, charge, invoice, cancel_invoice, refund, release]

  - name: so does a callback that never comes
    input: *small
    given: { invoiced: timeout }
    expect: { status: FAILED, saga: compensated, error: { kind: timeout }, calls: *undone }

  - name: so does a cancel
    input: *small
    given: { invoiced: timeout }
    cancel_after: 10m
    expect: { status: CANCELLED, calls: *undone }

  - name: a refund that is refused is sent again by a resume, which then releases the reservation
    input: *small
    given: { invoiced: timeout, refund: [422, ok] }
    expect: { status: FAILED, saga: compensating, runs: { release: 0 } }
    resume: { expect: { status: FAILED, saga: compensated, runs: { release: 1 }, writes: { charge: 1, refund: 1 } } }
