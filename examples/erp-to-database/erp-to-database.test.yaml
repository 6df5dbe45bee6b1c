given:
  "*": ok
  fetch:
    - body: { orders: [{ id: 1, total: 10.10, updated_at: "2030-03-01T10:00:00Z" }], next_page: 2 }
    - body: { orders: [{ id: 2, total: 0.30, updated_at: "2030-03-02T10:00:00Z" }] }
tests:
  - name: it asks from the last watermark, and keeps the new one
    remembered: { watermark: "2030-02-28T00:00:00Z" }
    expect:
      sent: { fetch: [{ query: { since: "2030-02-28T00:00:00Z", page: 1 } }, { query: { page: 2 } }] }
      remembered: { watermark: "2030-03-02T10:00:00Z" }

  - name: the watermark does not pass a page that was not stored
    given: { upsert: [ok, error] }
    expect: { status: FAILED, remembered: { watermark: "2030-03-01T10:00:00Z" } }

  - name: ten minutes at a closed gate cost no attempt
    closed_gates: { erp: 10m }
    expect: { exceptions: 0, elapsed: 10m }
