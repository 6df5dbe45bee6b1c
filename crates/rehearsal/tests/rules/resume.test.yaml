given: {"*": ok}
tests:
  - name: a failed run repeats its step in place, with fresh budgets and the same key
    flow:
      limits: {exceptions: 4}
      steps:
        - {id: before, log: x}
        - for_each: {items: [a, b, c], steps: [{id: first, log: x}, {id: pay, http: {method: POST, url: "https://bank.test", body: "{{ message }}"}}]}
    given: {pay: [ok, {status: 503, times: 5}, ok]}
    expect: {status: FAILED}
    resume: {expect: {runs: {before: 1, first: 3}, keys: {pay: ABBBBBBC}, exceptions: 5, output: {total: 3}}}

  - name: skip goes on after the step, and its save holds the error
    input: kept
    flow: {vars: {reply: stale}, steps: [{id: get, http: "https://api.test", save: reply}, {id: later, log: x}]}
    given: {get: 404}
    expect: {status: FAILED}
    resume: {with: skip, expect: {path: [get, later], output: kept, vars: {reply: {code: 404}}}}

  - name: a variable can be corrected
    flow: {vars: {page: wrong}, steps: [{id: get, http: "https://api.test/{page}"}]}
    given: {get: [404, ok]}
    expect: {status: FAILED}
    resume: {vars: {page: right}, expect: {sent: {get: [{}, {url: "https://api.test/right"}]}}}

  - name: a write in doubt needs repeat or skip
    flow: {steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}
    given: {pay: [lost, lost]}
    expect: {status: FAILED}
    resume:
      - refused: may have happened
      - {with: repeat, expect: {status: FAILED, keys: {pay: AA}}}
      - {with: skip, expect: {keys: {pay: AA}}}
      - refused: SUCCEEDED

  - name: a writing block in doubt is repeated whole
    flow: {steps: [{block: [{id: send, http: {method: POST, url: "https://bank.test"}}, {id: receipt, http: "https://bank.test"}], effect: write}]}
    given: {receipt: [404, ok]}
    expect: {status: FAILED}
    resume: [{refused: may have happened}, {with: repeat, expect: {calls: [send, receipt, send, receipt]}}]

  - name: a terminated run cannot be resumed
    flow: {limits: {actions: 1}, steps: [{log: x}, {log: x}]}
    expect: {status: TERMINATED}
    resume: {refused: TERMINATED}

  - name: after a graceful ending it is the step that failed which is repeated
    flow:
      steps:
        - for_each: {items: [a, b], steps: [{id: get, http: "https://api.test", on_error: {limit: 1, at_limit: {goto: report}}}]}
          then: finish
        - {id: report, log: x, then: terminate}
    given: {get: [ok, 503, ok]}
    expect: {status: FAILED, reason: terminate}
    resume: {expect: {path: [get, get, report, get], output: {total: 2}}}

  - name: so it is after a detour that terminates
    flow:
      steps: [{id: get, http: "https://api.test", on_error: {limit: 1, at_limit: {goto: report}}}]
      detours: {report: {steps: [{id: tell, log: x}], then: terminate}}
    given: {get: [503, ok]}
    expect: {status: FAILED}
    resume: {expect: {path: [get, tell, get]}}

  - name: a work step that passed and then terminated needs repeat or skip
    flow: {steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, then: terminate}, {id: later, log: x}]}
    expect: {status: FAILED}
    resume: [{refused: passed and then terminated}, {with: skip, expect: {path: [pay, later]}}]

  - name: a retry block that gave up has all its attempts again, and the run its time
    flow: {limits: {timeout: 1m}, steps: [{retry: {fail_on_error: true, on_process: [{id: get, http: "https://api.test"}]}}]}
    given: {get: [{status: 503, times: 5}, ok]}
    expect: {status: FAILED}
    resume: {after: 1d, expect: {runs: {get: 6}}}

  - name: a failure in a called flow is taken up there, with its variables
    flows: {part.yaml: {steps: [{id: first, set: {own: "{{ input }}"}}, {id: get, http: "https://api.test"}, {message: "{own}"}]}}
    flow: {steps: [{call: {flow: part.yaml, input: 7}}]}
    given: {part/get: [404, ok]}
    expect: {status: FAILED}
    resume: {expect: {runs: {part/first: 1}, output: 7}}

  - name: each item that failed while running with others goes on from its own step
    flow:
      steps:
        - for_each:
            items: [a, b, c]
            concurrency: 2
            collect: true
            steps: [{id: first, set: {own: "{item}!"}}, {id: get, http: "https://api.test"}, {message: "{own}"}]
    given: {get: [404, 404, ok]}
    expect: {status: FAILED, runs: {first: 2}}
    resume: {expect: {runs: {first: 3}, output: {results: [a!, b!, c!]}}}

  - name: a partial run takes each item from its failed step to its end, and runs nothing else
    flow:
      steps:
        - for_each:
            items: [a, b, c]
            keep_going: true
            collect: true
            steps: [{id: first, log: x}, {id: pay, http: {method: POST, url: "https://bank.test/{{ message }}"}}, {message: "paid {item}"}]
        - {id: later, log: x}
    given: {pay: [422, ok, 422, ok, 422, ok]}
    expect: {status: PARTIAL, set_aside: [a, c]}
    resume:
      - expect: {status: PARTIAL, set_aside: [c], output: {failed: 1, failures: [{item: c}]}}
      - expect:
          runs: {first: 3, later: 1}
          keys: {pay: ABCACC}
          output: {success: true, total: 3, failures: [], results: [paid a, paid b, paid c]}

  - name: an item sees its own variables again, lists included, and not what later steps set
    flow:
      vars: {region: north}
      steps:
        - for_each:
            items: [a, b]
            keep_going: true
            steps:
              - set: {lines: [], code: "{item}1"}
              - append: {lines: "{item}"}
              - {id: put, http: {method: PUT, url: "https://api.test", body: ["{code}", "{lines}", "{region}"]}}
        - set: {region: south}
    given: {put: [422, ok]}
    expect: {status: PARTIAL}
    resume: {expect: {sent: {put: [{}, {}, {body: [a1, [a], north]}]}, vars: {region: south, item: b}}}

  - name: what items add to shared variables adds up
    flow:
      vars: {count: 0, done: []}
      steps:
        - for_each:
            items: [a, b, c]
            keep_going: true
            steps: [{id: get, http: "https://api.test"}, {set: {count: "{{ vars.count + 1 }}"}}, {append: {done: "{item}"}}]
    given: {get: [404, 404, 404, ok, ok, 404, ok]}
    expect: {status: PARTIAL}
    resume: [{expect: {status: PARTIAL, vars: {count: 2}}}, {expect: {vars: {count: 3, done: [a, b, c]}}}]

  - name: items in doubt stay set aside without a flag, and skip applies to them alone
    flow:
      steps: [{for_each: {items: [a, b], keep_going: true, steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}, {append: {done: "{item}"}}]}}]
    given: {pay: [lost, 422, 422, ok]}
    expect: {status: PARTIAL}
    resume:
      - expect: {status: PARTIAL, keys: {pay: ABB}, set_aside: [a, b]}
      - {with: skip, expect: {keys: {pay: ABBB}, vars: {done: [a, b]}}}

  - name: repeat sends an item in doubt again
    flow: {steps: [{for_each: {items: [a], concurrency: 2, keep_going: true, steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}}]}
    given: {pay: [lost, ok]}
    expect: {status: PARTIAL}
    resume: {with: repeat, expect: {keys: {pay: AA}}}

  - name: an item that a detour set aside is taken up at the origin, with a corrected variable
    flow:
      vars: {page: wrong}
      steps: [{for_each: {items: [a], steps: [{id: get, http: "https://api.test/{page}", on_error: {mode: total, each: {goto: note}}}]}, save: result}]
      detours: {note: {steps: [{id: noting, log: x}], then: next_item}}
    given: {get: [404, ok]}
    expect: {status: PARTIAL}
    resume:
      vars: {page: right}
      expect: {path: [get, noting, get], sent: {get: [{}, {url: "https://api.test/right"}]}, vars: {result: {failed: 0}}}

  - name: an item of an inner batch ends with that batch's item
    flow:
      steps:
        - for_each:
            items: [x, y]
            as: outer
            steps:
              - for_each: {items: [1, 2], keep_going: true, steps: [{id: get, http: "https://api.test/{outer}{item}"}]}
              - {id: rest, log: x}
    given: {get: [404, ok]}
    expect: {status: PARTIAL}
    resume: {expect: {runs: {rest: 2}, sent: {get: [{}, {}, {}, {}, {url: "https://api.test/x1"}]}}}

  - name: an item that would leave its batch ends there
    flow:
      steps: [{id: origin, log: x, then: {goto: side}}]
      detours:
        side: {steps: [{for_each: {items: [a], keep_going: true, steps: [{id: get, http: "https://api.test", then: retry}]}}], then: next}
    given: {get: [404, ok]}
    expect: {status: PARTIAL}
    resume: {expect: {path: [origin, get, get]}}

  - name: a write that is skipped as done still puts its block in doubt at the next error
    flow:
      steps:
        - block:
            - {id: send, http: {method: POST, url: "https://bank.test"}, on_error: {at_limit: terminate}}
            - {id: receipt, http: "https://bank.test"}
          effect: write
          on_error: {}
    given: {send: [lost, ok], receipt: [503, ok]}
    expect: {status: FAILED}
    resume: {with: skip, expect: {status: FAILED, calls: [send, receipt], error: {inDoubt: true}}}
