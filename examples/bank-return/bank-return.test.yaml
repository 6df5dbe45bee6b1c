given:
  "*": ok
  archives: { rows: [{ name: a.zip, path: sftp://bank/~/outbox/a.zip }] }
  unzip: { rows: [{ name: a.ret, path: a.ret }] }
  records:
    rows:
      - { movement: "06", our_number: "0001", document: NF 1, paid: 10.10, date: "05012030" }
      - { movement: "02", our_number: "0002", document: NF 2, paid: 0, date: "05012030" }
tests:
  - name: only a settlement is posted, and then the file moves
    expect:
      calls: [unzip, post, move_to_done]
      sent: { post: [{ body: { id: 0001-05012030, amount: 10.10, date: "2030-01-05" } }] }

  - name: a payment of a file that came twice is not posted again
    delivered: [0001-06-05012030]
    expect: { calls: [unzip, move_to_done] }

  - name: a lost reply is looked up, and not sent again
    given: { post: lost, look_up: { body: { count: 1 } } }
    expect: { writes: { post: 1 } }

  - name: a move that a crash cut short is completed
    given: { move_to_done: [crash_after, ok] }
    expect: { writes: { post: 1, move_to_done: 1 } }

  - name: a damaged archive stays in the outbox
    given: { unzip: { error: not a ZIP file, kind: file, permanent: true } }
    expect: { status: PARTIAL, calls: [unzip] }
