given: {"*": ok}
tests:
  - name: each item is the message and a variable, which keeps its last value
    flow: {steps: [{for_each: {items: [x, y], as: code, collect: true, steps: [{message: "{{ index }}{{ message }}{code}"}]}}]}
    expect: {vars: {code: y}, output: {success: true, total: 2, failed: 0, failures: [], results: [0xx, 1yy]}}

  - name: an empty list passes
    flow: {steps: [{for_each: {items: [], steps: [{throw: never}]}}]}
    expect: {output: {success: true, total: 0, results: null}}

  - name: items must be a list
    flow: {steps: [{for_each: {items: "{{ input }}", steps: []}}]}
    expect: {status: FAILED, error: {kind: expression, error: {contains: not a map}}}

  - name: rows are streamed, and a table that cannot be read is an error of the loop
    flow: {steps: [{id: sheet, for_each: {rows: people.csv, collect: true, steps: [{message: "{item.name}"}]}, on_error: {}}]}
    given: {sheet: [error, {rows: [{name: Lia}, {name: Téo}]}]}
    expect: {elapsed: 5s, output: {total: 2, results: [Lia, Téo]}}

  - name: the next_item of a policy sets the item aside
    flow:
      steps: [{for_each: {items: [1, 2, 3], steps: [{id: odd, assert: vars.item % 2, on_error: {mode: total, each: next_item}}]}}]
    expect:
      status: PARTIAL
      reason: null
      error: null
      set_aside: [2]
      output: {success: false, total: 3, failed: 1, failures: [{index: 1, item: 2, error: {step: odd}}]}

  - name: so does a next_item out of a detour that a policy led to, with the origin's error
    flow:
      steps: [{for_each: {items: [a], steps: [{id: origin, throw: nope, on_error: {mode: total, each: {goto: note}}}]}}]
      detours: {note: {steps: [{throw: unnoted, on_error: {limit: 1, at_limit: next_item}}], then: next}}
    expect: {status: PARTIAL, output: {failures: [{error: {step: origin}}]}}

  - name: a next_item that no error led to sets nothing aside
    flow:
      steps: [{for_each: {items: [a, b], steps: [{if: index, log: x, then: next_item}, {log: x, then: {goto: note}}]}}]
      detours: {note: {steps: [], then: next_item}}
    expect: {output: {failed: 0}}

  - name: a lap of while is not an item
    flow: {steps: [{for_each: {items: [a], steps: [{while: {when: index < 2, steps: [{throw: nope, on_error: {mode: total, each: next_item}}]}}]}}]}
    expect: {exceptions: 2, output: {failed: 0}}

  - name: a run with items set aside is PARTIAL after finish too
    flow: {steps: [{for_each: {items: [1, 2], keep_going: true, steps: [{assert: index, then: finish}]}}]}
    expect: {status: PARTIAL, set_aside: [1]}

  - name: an unhandled error fails the loop
    flow: {steps: [{for_each: {items: [1, 2, 3], steps: [{id: check, assert: vars.item != 2}]}}]}
    expect: {status: FAILED, runs: {check: 2}, set_aside: []}

  - name: the policy of a loop goes on from the failed item, and total counts it once
    flow:
      steps:
        - for_each: {items: [a, b, c], collect: true, steps: [{id: get, http: "https://api.test", on_error: {limit: 1}}, {message: "{item}"}]}
          on_error: {}
    given: {get: [ok, 503, ok]}
    expect: {runs: {get: 4}, output: {total: 3, results: [a, b, c]}}

  - name: a recovery route that comes back to a loop goes on from the failed item
    flow:
      steps:
        - {id: login, http: "https://api.test/login"}
        - block:
            - for_each:
                items: [a, b, c]
                steps: [{append: {seen: "{item}"}}, {id: get, http: "https://api.test", on_error: {mode: total, each: {goto: login}}}]
    given: {get: [ok, 401, ok]}
    expect: {runs: {login: 2}, vars: {seen: [a, b, b, c]}, output: {total: 3}}

  - name: so does a detour of the loop's own policy
    flow:
      steps:
        - for_each: {items: [a, b, c], steps: [{append: {seen: "{item}"}}, {id: get, http: "https://api.test", on_error: {limit: 1}}]}
          on_error: {mode: total, each: {goto: renew}}
      detours: {renew: {steps: [], then: retry}}
    given: {get: [ok, 401, ok]}
    expect: {vars: {seen: [a, b, b, c]}}

  - name: a loop that an enclosing step starts again begins anew
    flow:
      steps: [{block: [{for_each: {items: [a, b], steps: [{append: {seen: "{item}"}}, {id: get, http: "https://api.test"}]}}], on_error: {}}]
    given: {get: [ok, 503, ok]}
    expect: {vars: {seen: [a, b, a, b]}}

  - name: items that get another attempt are no longer set aside
    flow: {steps: [{retry: {on_process: [{for_each: {items: [a, b], keep_going: true, steps: [{id: get, http: "https://api.test"}]}}]}}]}
    given: {get: [503, ok]}
    expect: {runs: {get: 4}, set_aside: []}

  - name: with keep_going each item starts its counters of errors in a row at zero
    flow: {steps: [{for_each: {items: [a, b], keep_going: true, steps: [{id: get, http: "https://api.test"}]}}]}
    given: {get: 503}
    expect: {status: PARTIAL, runs: {get: 6}, set_aside: [a, b]}

  - name: in its detours too
    flow:
      steps: [{for_each: {items: [a, b], keep_going: true, steps: [{log: x, then: {goto: side}}]}}]
      detours: {side: {steps: [{id: get, http: "https://api.test"}], then: next}}
    given: {get: 503}
    expect: {status: PARTIAL, runs: {get: 6}}

  - name: while counters of all errors stay shared
    flow:
      steps: [{for_each: {items: [a, b], keep_going: true, steps: [{id: get, http: "https://api.test", on_error: {reset_on_success: false}}]}}]
    given: {get: 503}
    expect: {status: PARTIAL, runs: {get: 4}}

  - name: max_failed_in_a_row fails the loop, and a good item restarts the count
    flow:
      steps: [{for_each: {items: [0, 0, 1, 0, 0, 0, 1], keep_going: true, max_failed_in_a_row: 3, steps: [{id: check, assert: message}]}}]
    expect: {status: FAILED, runs: {check: 6}, set_aside: [0, 0, 0, 0]}

  - name: max_failed_in_a_row is 10 by default, and 0 is no limit
    flow:
      steps:
        - for_each: {items: "{{ Array(12).fill(0) }}", keep_going: true, max_failed_in_a_row: 0, steps: [{id: all, throw: nope}]}
        - for_each: {items: "{{ Array(12).fill(0) }}", keep_going: true, steps: [{id: some, throw: nope}]}
    expect: {status: FAILED, runs: {all: 12, some: 10}}

  - name: the error that stops a loop with keep_going names the setting
    flow: {steps: [{for_each: {items: [1, 2, 3], keep_going: true, max_failed_in_a_row: 2, steps: [{throw: nope}]}}]}
    expect: {status: FAILED, error: {error: {contains: "2 items in a row failed; see `max_failed_in_a_row`"}}}
