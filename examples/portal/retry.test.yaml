tests:
  - name: the third run passes
    given: { stock: [503, timeout, { body: { Widget: 40 } }] }
    expect: { runs: { stock: 3 }, output: { Widget: 40 } }

  - name: the third error ends the run
    given: { stock: 503 }
    expect: { status: FAILED, reason: terminate, times: { stock: [0, 1s, 2s] } }
