given:
  "*": ok
  invoices: { rows: [{ id: 7, customer: Example Bakery, total: 10.10 }] }
tests:
  - name: a lost reply is looked up, and not sent again
    given: { post: lost, look_up: { body: { count: 1 } } }
    expect: { calls: [post, look_up, mark_sent] }

  - name: a post that a crash kept from arriving is sent again
    given: { post: [crash_before, ok], look_up: { body: { count: 0 } } }
    expect: { runs: { post: 2 }, writes: { post: 1 } }

  - name: a refused invoice is marked and set aside
    given: { post: 422 }
    expect: { status: PARTIAL, runs: { post: 1 }, sent: { mark_failed: [{ params: [7, failed, { contains: "422" }] }] } }

  - name: a doubt that cannot be settled is left to a person
    given: { post: lost, look_up: 503 }
    expect: { status: PARTIAL, writes: { post: 1 }, sent: { mark_failed: [{ params: [7, unknown, { contains: no answer }] }] } }
