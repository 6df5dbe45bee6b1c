given:
  "*": ok
  orders: { rows: [{ number: "1", customer: Example Bakery, product: Widget, quantity: "3" }] }
  open_form: &form { value: "https://portal.example.com/orders/new" }
  search: &list { value: "https://portal.example.com/orders?number=1" }
  receipt: { value: Order received }
tests:
  - name: a session that is still valid needs no login
    expect: { runs: { enter: 0 }, writes: { submit: 1 } }

  - name: an expired login is renewed
    given: { open_form: [&login { value: "https://portal.example.com/login" }, *form] }
    expect: { runs: { enter: 1 }, writes: { submit: 1 } }

  - name: after a crash the order is looked up, and not sent again
    given: { submit: crash_after, count: { value: "1" } }
    expect: { runs: { count: 1 }, writes: { submit: 1 } }

  - name: a lookup that finds the login expired is made again after a login
    given: { submit: crash_after, search: [*login, *list], count: { value: "1" } }
    expect: { runs: { enter: 1, search: 2 }, writes: { submit: 1 } }

  - name: an order that cannot be looked up stays in doubt, after a bounded number of lookups
    given: { submit: lost, search: 503 }
    expect: { status: PARTIAL, runs: { submit: 1, search: 8 } }

  - name: an order that did not arrive is sent again
    given: { submit: [crash_before, ok], count: { value: "0" } }
    expect: { runs: { submit: 2 }, writes: { submit: 1 } }

  - name: a refused order is set aside, for a resume
    given: { receipt: [{ value: "Refused: unknown product" }, { value: Order received }], count: { value: "0" } }
    expect: { status: PARTIAL, runs: { submit: 1 }, alerts: [partial] }
    resume: { expect: { runs: { submit: 2 } } }

  - name: a wrong password is tried once, and a resume logs in again
    given: { open_form: [*login, *form], accepted: [&wrong { error: Wrong user or password }, ok] }
    expect: { status: FAILED, error: { step: accepted }, runs: { enter: 1 }, alerts: [failed] }
    resume: { expect: { runs: { enter: 2 }, writes: { submit: 1 } } }

  - name: an order stays in doubt through a failed login
    given: { submit: lost, search: [*login, *list], accepted: [*wrong, ok], count: { value: "1" } }
    expect: { status: FAILED }
    resume: { expect: { runs: { submit: 1, count: 1 } } }
