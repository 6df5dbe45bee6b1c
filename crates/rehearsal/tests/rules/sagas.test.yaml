given: {"*": ok}
flows:
  order.yaml:
    steps:
      - saga:
          - id: reserve
            http: {method: POST, url: "https://shop.test/reserve"}
            compensate: [{id: release, http: {method: POST, url: "https://shop.test/release"}}]
          - id: charge
            http: {method: POST, url: "https://shop.test/charge"}
            compensate:
              - id: refund
                http: {method: POST, url: "https://shop.test/refund", body: "{{ message.body }}"}
                on_error: {limit: 2, interval: 1m}
          - {id: invoice, http: {method: POST, url: "https://shop.test/invoice"}, on_error: {limit: 1}}
flow: order.yaml
tests:
  - name: a saga that completes compensates nothing
    given: {invoice: {body: {number: 9}}}
    expect: {calls: [reserve, charge, invoice], output: {body: {number: 9}}, saga: null}

  - name: compensations run in reverse order, each with the output of its step
    given: {charge: {body: {id: c1}}, invoice: 422}
    expect:
      status: FAILED
      saga: compensated
      error: {step: invoice}
      calls: [reserve, charge, invoice, refund, release]
      sent: {refund: [{body: {id: c1}}]}

  - name: the step that failed is not compensated
    given: {charge: 422}
    expect: {status: FAILED, calls: [reserve, charge, release]}

  - name: a compensated saga restarts from its first step with new keys, and cannot be skipped into
    given: {invoice: [422, 422, ok]}
    expect: {status: FAILED}
    resume:
      - {with: skip, refused: compensated}
      - {expect: {status: FAILED, keys: {refund: AB}}}
      - {expect: {keys: {reserve: ABC, charge: ABC}, writes: {charge: 3, refund: 2}, logs: [starts again], saga: null}}

  - name: a write in doubt holds compensation, and the saga goes forward if it took effect
    given: {invoice: lost}
    expect: {status: FAILED, saga: open, calls: [reserve, charge, invoice], error: {inDoubt: true}}
    resume: {with: skip, expect: {calls: [reserve, charge, invoice]}}

  - name: a write in doubt that did not take effect is sent again, and its failure compensates
    given: {invoice: [lost, 422]}
    expect: {status: FAILED}
    resume:
      with: repeat
      expect: {status: FAILED, saga: compensated, calls: [reserve, charge, invoice, invoice, refund, release]}

  - name: a compensation that gives up fails the run, and a resume goes on compensating
    given: {invoice: 422, refund: [503, 503, ok]}
    expect: {status: FAILED, saga: compensating, elapsed: 1m, calls: [reserve, charge, invoice, refund, refund]}
    resume:
      expect: {status: FAILED, saga: compensated, calls: [reserve, charge, invoice, refund, refund, refund, release]}

  - name: a compensation in doubt is not sent again
    given: {invoice: 422, refund: lost}
    expect: {status: FAILED, saga: compensating, error: {step: refund, inDoubt: true}}
    resume:
      with: skip
      expect: {status: FAILED, saga: compensated, calls: [reserve, charge, invoice, refund, release]}

  - name: a crash during a compensation leaves it in doubt
    given: {invoice: 422, release: crash_after}
    expect: {status: FAILED, saga: compensating, writes: {refund: 1, release: 1}, error: {step: release, inDoubt: true}}

  - name: a cancel waits for the write in flight, and compensates it
    given: {charge: {takes: 5s}}
    cancel_after: 1s
    expect: {status: CANCELLED, calls: [reserve, charge, refund, release], elapsed: 5s}

  - name: a cancel compensates a saga that waits, and then runs finally
    flow:
      steps:
        - block:
            - saga:
                - {id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{id: unbook, http: "https://a.test/u"}]}
                - wait: 1h
          finally: [{id: logout, http: "https://a.test/logout"}]
    cancel_after: 1m
    expect: {status: CANCELLED, calls: [book, unbook, logout], elapsed: 1m}

  - name: terminate compensates
    flow:
      steps:
        - saga:
            - {id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{id: unbook, http: "https://a.test/u"}]}
            - {id: pay, http: "https://a.test/pay", on_error: {limit: 1, at_limit: terminate}}
    given: {pay: 500}
    expect: {status: FAILED, reason: terminate, calls: [book, pay, unbook]}

  - name: the run's timeout compensates
    flow:
      limits: {timeout: 1m}
      steps:
        - saga:
            - {id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{id: unbook, http: "https://a.test/u"}]}
            - wait: 1h
    expect: {status: TERMINATED, reason: timeout, calls: [book, unbook]}

  - name: the action limit compensates, and does not stop the compensation
    flow:
      limits: {actions: 3}
      steps:
        - saga:
            - {id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{log: undoing}, {id: unbook, http: "https://a.test/u"}]}
            - log: a
            - log: b
            - log: c
    expect: {status: TERMINATED, reason: action_limit, calls: [book, unbook]}

  - name: the policy of a saga repeats it after compensating, with new keys
    flow:
      steps:
        - saga:
            - {id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{id: unbook, http: "https://a.test/u"}]}
            - {id: pay, http: "https://a.test/pay", on_error: {limit: 1}}
          on_error: {limit: 3, interval: 1s}
    given: {pay: [500, ok]}
    expect: {calls: [book, pay, unbook, book, pay], keys: {book: AB}}

  - name: an outer saga compensates an inner one that completed
    flow:
      steps:
        - saga:
            - {id: a, http: {method: POST, url: "https://a.test/a"}, compensate: [{id: undo_a, http: "https://a.test/u"}]}
            - saga: [{id: b, http: {method: POST, url: "https://a.test/b"}, compensate: [{id: undo_b, http: "https://a.test/u"}]}]
            - throw: stop
    expect: {status: FAILED, calls: [a, b, undo_b, undo_a]}

  - name: each iteration is compensated with its own item
    flow:
      steps:
        - saga:
            - for_each:
                items: [x, y]
                steps:
                  - id: book
                    http: {method: POST, url: "https://a.test/book/{{ vars.item }}"}
                    compensate: [{id: unbook, http: {url: "https://a.test/unbook/{{ vars.item }}"}}]
            - throw: stop
    expect: {status: FAILED, sent: {unbook: [{url: "https://a.test/unbook/y"}, {url: "https://a.test/unbook/x"}]}}

  - name: a failed item compensates only its own saga, and its retry restarts it
    flow:
      steps:
        - for_each:
            items: [x, y]
            keep_going: true
            steps:
              - saga:
                  - id: book
                    http: {method: POST, url: "https://a.test/book/{{ vars.item }}"}
                    compensate: [{id: unbook, http: {url: "https://a.test/unbook/{{ vars.item }}"}}]
                  - {id: pay, http: {method: POST, url: "https://a.test/pay/{{ vars.item }}"}}
    given: {pay: [422, ok]}
    expect: {status: PARTIAL, calls: [book, pay, unbook, book, pay], set_aside: [x]}
    resume: {expect: {calls: [book, pay, unbook, book, pay, book, pay], keys: {book: ABC}}}

  - name: a write in flight in a sibling branch is compensated too
    flow:
      steps:
        - saga:
            - parallel:
                slow: [{id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{id: unbook, http: "https://a.test/u"}]}]
                fast: [{id: pay, http: {method: POST, url: "https://a.test/pay"}}]
    given: {book: {takes: 5s}, pay: {status: 422, takes: 1s}}
    expect: {status: FAILED, calls: [book, pay, unbook], times: {unbook: [5s]}}

  - name: a signal that does not come compensates
    flow:
      steps:
        - saga:
            - {id: book, http: {method: POST, url: "https://a.test/book"}, compensate: [{id: unbook, http: "https://a.test/u"}]}
            - {id: paid, wait: {signal: paid}, timeout: 1h, on_error: {limit: 1}}
    given: {paid: timeout}
    expect: {status: FAILED, error: {kind: timeout}, times: {unbook: [1h]}}

  - name: a held saga cannot be undone before its write is resolved
    given: {charge: lost}
    expect: {status: FAILED, saga: open}
    resume:
      with: undo
      refused: may have happened

  - name: there is nothing to undo in a compensated saga
    given: {invoice: 422}
    expect: {status: FAILED}
    resume: {with: undo, refused: saga}

  - name: a write in doubt is skipped only with the reply that its compensation reads
    given: {charge: lost, invoice: 422}
    expect: {status: FAILED}
    resume:
      - {with: skip, refused: "--output"}
      - {with: skip, output: {body: {id: c9}}, expect: {status: FAILED, sent: {refund: [{body: {id: c9}}]}}}

  - name: a held saga names the write in doubt, and not the error of another branch
    flow:
      steps:
        - saga:
            - parallel:
                a: [{id: hotel, http: {method: POST, url: "https://a.test/hotel"}}]
                b: [{id: flight, http: {method: POST, url: "https://a.test/flight"}}]
    given: {hotel: {status: 422, takes: 1s}, flight: {is: lost, takes: 2s}}
    expect: {status: FAILED, error: {step: flight, inDoubt: true}}
