given: {"*": ok}
tests:
  - name: a volatile body does not make a new write of one in doubt
    flow:
      steps:
        - id: pay
          http: {method: POST, url: "https://bank.test", body: "{{ uuid() }}"}
          on_error: {mode: total, each: {goto: pay}}
    given: {pay: [error_after, ok]}
    expect: {status: FAILED, writes: {pay: 1}, error: {inDoubt: true, error: {contains: rejected_if}}}
    resume: {with: repeat, expect: {keys: {pay: AA}}}

  - name: verify is consulted before a 503 is repeated, and no answer leaves a plain error
    flow:
      steps:
        - id: pay
          http: {method: POST, url: "https://bank.test"}
          verify: {steps: [{id: look, http: "https://bank.test"}], found: message.body}
    given: {pay: [503, {is: error_after, status: 503}], look: [404, {body: true}]}
    expect: {calls: [pay, look, pay, look], writes: {pay: 1}}

  - name: the rules of a step overrule the status
    flow:
      defaults: {on_error: {limit: 1, at_limit: next}}
      steps:
        - for_each:
            items: [1, 2, 3]
            steps:
              - id: pay
                http:
                  method: POST
                  url: "https://bank.test"
                  rejected_if: response.body == 'invalid'
                  permanent_if: response.body == 'closed'
                  in_doubt_if: response.status == 400
              - append: {doubts: "{{ message.inDoubt }}"}
    given: {pay: [{status: 500, body: invalid}, {status: 500, body: closed}, 400]}
    expect: {vars: {doubts: [false, false, true]}}

  - name: a 409 to a repeat under the same key is not permanent
    flow: {steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, effect: idempotent}]}
    given: {pay: [lost, 409, ok]}
    expect: {keys: {pay: AAA}}

  - name: a block that the site has refused is not in doubt
    flow:
      steps:
        - block: [{id: pay, http: {method: POST, url: "https://bank.test"}}, {assert: {that: message.body, rejected: true}}]
          effect: write
          on_error: {}
    given: {pay: [{body: false}, {body: true}]}
    expect: {runs: {pay: 2}}

  - name: repeat_on any_error repeats a step after any error
    flow: {defaults: {repeat_on: any_error}, steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}
    given: {pay: [error_after, 422, ok]}
    expect: {keys: {pay: AAA}}

  - name: and makes another attempt of a retry block
    flow: {steps: [{retry: {repeat_on: any_error, on_process: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}}]}
    given: {pay: [lost, 500, ok]}
    expect: {runs: {pay: 3}}

  - name: scripts see the virtual clock, and each gets its own random numbers
    flow:
      steps:
        - wait: 1h
        - set: {first: "{{ uuid() }}", second: "{{ uuid() }}"}
        - script: "return [new Date().toISOString(), new Date(0) instanceof Date, vars.first != vars.second]"
    expect: {output: ["2030-01-01T01:00:00.000Z", true, true]}

  - name: a key that repeats, is empty or was delivered is not sent
    flow:
      steps:
        - for_each:
            items: [{id: a}, {id: a}, {id: ""}, {id: b}]
            key: "{item.id}"
            deduplicate: true
            keep_going: true
            steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]
    delivered: [b]
    expect:
      status: PARTIAL
      runs: {pay: 1}
      items: [{status: succeeded}, {status: failed, error: {kind: key}}, {status: failed}, {status: skipped}]
    resume: {with: discard, item: ["#1", "#2"], expect: {runs: {pay: 1}}}

  - name: a corrected item restarts, and a write that had passed yields its recorded output
    flow:
      steps:
        - for_each:
            items: [{id: a, amount: -1}]
            key: "{item.id}"
            keep_going: true
            steps:
              - set: {cents: "{{ vars.item.amount * 100 }}"}
              - {id: open, http: {method: POST, url: "https://bank.test"}, save: account}
              - {id: pay, http: {method: POST, url: "https://bank.test", body: ["{account.body}", "{cents}"]}}
    given: {open: [{body: 7}, {body: 8}], pay: [422, ok]}
    expect: {status: PARTIAL}
    resume:
      - {vars: {item: x}, refused: variable of a loop}
      - {items: [{id: a, amount: 2}], expect: {writes: {open: 1}, sent: {pay: [{body: [7, -100]}, {body: [7, 200]}]}}}

  - name: a corrected item that would write on another branch is not sent
    flow:
      steps:
        - for_each:
            items: [{id: a, kind: pix}]
            key: "{item.id}"
            keep_going: true
            steps:
              - {id: pix, if: "vars.item.kind == 'pix'", http: {method: POST, url: "https://bank.test"}}
              - {id: ted, if: "vars.item.kind == 'ted'", http: {method: POST, url: "https://bank.test"}}
              - {id: note, http: "https://erp.test"}
    given: {note: [404, ok]}
    expect: {status: PARTIAL}
    resume: {items: [{id: a, kind: ted}], expect: {status: PARTIAL, calls: [pix, note]}}

  - name: a batch that a limiter has ended keeps its failed items, and goes on
    flow:
      limits: {exceptions: 2}
      steps: [{for_each: {items: [a, b, c], keep_going: true, steps: [{id: get, http: "https://erp.test"}]}}]
    given: {get: [404, 404, ok]}
    expect: {status: TERMINATED, items: [{status: failed}, {status: pending}, {status: pending}]}
    resume:
      - expect: {status: PARTIAL}
      - expect: {items: [{status: succeeded}, {status: succeeded}, {status: succeeded}]}

  - name: retries keep the concurrency of their loop
    flow: {steps: [{for_each: {items: [a, b, c, d], concurrency: 2, keep_going: true, steps: [{id: get, http: "https://erp.test"}]}}]}
    given: {get: [{status: 404, times: 4}, {takes: 1s}]}
    expect: {status: PARTIAL}
    resume: {expect: {elapsed: 2s}}

  - name: a skipped write gives only its success, or the output that the operator supplies
    flow:
      steps:
        - for_each:
            items: [a, b]
            keep_going: true
            steps:
              - {id: open, http: {method: POST, url: "https://bank.test"}, save: account}
              - {id: pay, http: {method: POST, url: "https://bank.test", body: "{account}"}}
    given: {open: [500, 500]}
    expect: {status: PARTIAL}
    resume:
      - {with: skip, all: true, output: {body: 7}, refused: about one write}
      - {with: skip, item: 0, output: {body: 7}, expect: {status: PARTIAL, sent: {pay: [{body: {body: 7}}]}}}
      - {with: skip, expect: {sent: {pay: [{body: {body: 7}}, {body: {success: true}}]}}}

  - name: a correction after a skip replays the skipped write, and says that the receiver has its earlier content
    flow:
      steps:
        - for_each:
            items: [{id: a, amount: 1}]
            key: "{item.id}"
            keep_going: true
            steps:
              - {id: pay, http: {method: POST, url: "https://bank.test", body: "{item}"}}
              - {id: note, http: {method: POST, url: "https://erp.test", body: "{item}"}}
    given: {pay: [500], note: [422, ok]}
    expect: {status: PARTIAL}
    resume:
      - {with: skip, expect: {status: PARTIAL}}
      - {items: [{id: a, amount: 2}], expect: {sent: {pay: [{body: {amount: 1}}], note: [{body: {amount: 1}}, {body: {amount: 2}}]}}}

  - name: after a skip, an item sends the writes that its doubt had made it leave out
    flow:
      steps:
        - for_each:
            items: [a]
            keep_going: true
            steps:
              - retry:
                  on_process:
                    - {id: open, http: {method: POST, url: "https://bank.test"}}
                    - {id: pay, http: {method: POST, url: "https://bank.test"}}
              - {id: note, http: {method: POST, url: "https://erp.test"}}
    given: {open: [500]}
    expect: {status: PARTIAL, calls: [open, note]}
    resume: {with: skip, expect: {calls: [open, note, pay]}}

  - name: a retry block that repeats a loop with keys sends only the writes that had not passed
    flow:
      steps:
        - retry:
            on_process:
              - for_each:
                  items: [a, b, c]
                  key: "{item}"
                  keep_going: true
                  steps: [{id: pay, http: {method: POST, url: "https://bank.test", body: "{item}"}}]
    given: {pay: [ok, 422, ok]}
    expect: {sent: {pay: [{body: a}, {body: b}, {body: c}, {body: b}]}}

  - name: one answer settles the doubt of an item and of the retry block around its loop
    flow: &loop_in_retry
      steps:
        - retry:
            fail_on_error: true
            on_process:
              - for_each: {items: [a, b, c], keep_going: true, steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}
    given: {pay: [ok, 500, ok]}
    expect: {status: FAILED}
    resume: {with: repeat, expect: {sent: {pay: [{}, {}, {}, {}]}}}

  - name: once its item is settled, the retry block around a loop goes on without sending anything twice
    flow: *loop_in_retry
    given: {pay: [ok, 500, ok]}
    expect: {status: FAILED}
    resume:
      - {with: skip, item: 1, expect: {status: FAILED}}
      - {expect: {sent: {pay: [{}, {}, {}]}}}

  - name: a skip inside a concurrent loop in a retry block goes on with the other items
    flow:
      steps:
        - retry:
            fail_on_error: true
            on_process:
              - for_each: {items: [a, b, c, d], concurrency: 2, steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}
    given: {pay: [500, {takes: 1s}, ok]}
    expect: {status: FAILED, runs: {pay: 2}}
    resume: {with: skip, expect: {sent: {pay: [{}, {}, {}, {}]}}}

  - name: a doubt that an inner loop moves past keeps the run open
    flow:
      steps:
        - for_each:
            items: [a]
            key: "{item}"
            steps:
              - for_each:
                  items: [p]
                  as: part
                  steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {limit: 1, at_limit: next}}]
              - set: {count: 0}
              - while:
                  when: vars.count < 2
                  steps:
                    - set: {count: "{{ vars.count + 1 }}"}
                    - {id: note, http: {method: POST, url: "https://erp.test", body: "{count}"}, on_error: {limit: 1, at_limit: next}}
    given: {pay: [500, ok], note: [500, ok]}
    expect: {status: PARTIAL, runs: {pay: 1, note: 2}}
    resume: {with: repeat, all: true, expect: {sent: {pay: [{}, {}], note: [{body: 1}, {body: 2}, {body: 1}]}}}

  - name: an item that breaks its loop with a write in doubt is set aside
    flow:
      steps:
        - for_each:
            items: [a, b]
            key: "{item}"
            steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {limit: 1, at_limit: break}}]
    given: {pay: [500, ok]}
    expect: {status: PARTIAL, items: [{status: in_doubt}, {status: pending}]}
    resume: {with: repeat, expect: {runs: {pay: 2}}}

  - name: a row of an export is not sent with a mask in place of its value
    flow:
      steps:
        - for_each:
            items: [{cpf: "•••", status: failed, reason: x}]
            keep_going: true
            steps: [{id: pay, http: {method: POST, url: "https://bank.test", body: "{item}"}}]
    expect: {status: PARTIAL, runs: {pay: 0}}

  - name: going back to a doubt in a while loop sends no later iteration's write twice
    flow:
      steps:
        - for_each:
            items: [a]
            keep_going: true
            steps:
              - set: {count: 0}
              - while:
                  when: vars.count < 3
                  steps:
                    - set: {count: "{{ vars.count + 1 }}"}
                    - {id: pay, http: {method: POST, url: "https://bank.test", body: "{count}"}, on_error: {limit: 1, at_limit: next}}
    given: {pay: [500, 422, ok]}
    expect: {status: PARTIAL}
    resume: {with: skip, expect: {sent: {pay: [{body: 1}, {body: 2}, {body: 3}, {body: 2}]}}}

  - name: going back to a doubt in a cycle of jumps sends no later write twice
    flow:
      steps:
        - for_each:
            items: [a]
            keep_going: true
            steps:
              - set: {count: 0}
              - {id: top, set: {count: "{{ vars.count + 1 }}"}}
              - {id: pay, http: {method: POST, url: "https://bank.test", body: "{count}"}, on_error: {limit: 1, at_limit: next}}
              - {if: vars.count < 3, log: again, then: {goto: top}}
    given: {pay: [500, ok]}
    expect: {status: PARTIAL}
    resume: {with: repeat, expect: {sent: {pay: [{body: 1}, {body: 2}, {body: 3}, {body: 1}]}}}
