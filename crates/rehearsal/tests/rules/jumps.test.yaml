given: {"*": ok}
tests:
  - name: goto enters a block without its action or its if, and its save and then apply
    flow:
      steps:
        - {log: x, then: {goto: second}}
        - {if: false, block: [{id: first, log: x}, {id: second, message: made}], save: result, then: finish}
        - throw: never
    expect: {path: [second], actions: 2, vars: {result: made}}

  - name: goto enters a route without its when, and the route's then follows
    flow:
      steps:
        - {log: x, then: {goto: inside}}
        - decision: [{steps: [{throw: never}]}, {when: false, steps: [{id: inside, log: x}], then: finish}]
        - throw: never
    expect: {path: [inside]}

  - name: the policy of a block that goto entered repeats it from its start
    flow:
      steps:
        - {log: x, then: {goto: second}}
        - {block: [{id: first, log: x}, {id: second, http: "https://api.test"}], on_error: {}}
    given: {second: [503, ok]}
    expect: {path: [second, first, second]}

  - name: a container left by a jump has not passed
    flow:
      steps:
        - {block: [{message: made, then: {goto: out}}], save: result, then: terminate}
        - {id: out, log: x}
    expect: {output: made, vars: {result: null}}

  - name: next_item and break act on the innermost loop
    flow:
      steps:
        - for_each:
            items: [a, b]
            as: letter
            steps:
              - while:
                  when: true
                  steps:
                    - decision: [{when: index == 0, then: next_item}, {when: index == 2, then: break}]
                    - append: {seen: "{letter}{{ index }}"}
    expect: {vars: {seen: [a1, b1]}, output: {success: true, total: 2}}

  - name: a loop left by break has passed, so its save and then apply
    flow:
      steps:
        - {for_each: {items: [1, 2, 3], steps: [{if: index == 1, log: x, then: break}]}, save: result, then: finish}
        - throw: never
    expect: {vars: {result: {total: 2}}}

  - name: finish ends the run well from any depth
    flow: {steps: [{for_each: {items: [1, 2], steps: [{retry: {on_process: [{message: done, then: finish}]}}]}}, {throw: never}]}
    expect: {output: done, reason: null}

  - name: one detour serves any step, and retry gives the origin its input at once
    flow:
      defaults: {on_error: {mode: total, each: {goto: renew}}}
      steps:
        - for_each:
            items: [a, b]
            steps: [{id: get, http: "https://api.test/{{ message }}"}]
        - {id: close, http: "https://api.test/close"}
      detours: {renew: {steps: [{id: token, http: "https://api.test/token"}], then: retry}}
    given: {get: [ok, 401, ok], close: [401, ok]}
    expect:
      calls: [get, get, token, get, close, token, close]
      sent: {get: [{}, {url: "https://api.test/b"}, {url: "https://api.test/b"}]}
      elapsed: 0

  - name: in a detour index and attempt are those of the origin
    flow:
      steps:
        - for_each:
            items: [a, b]
            steps: [{retry: {max_attempts: 2, on_process: [{log: x, then: {goto: note}}]}}]
      detours: {note: {steps: [{append: {seen: "{{ index }}.{{ attempt }}"}}], then: next}}
    expect: {vars: {seen: ["0.1", "0.2", "1.1", "1.2"]}}

  - name: next in a detour that a policy led to follows the then of the origin
    flow:
      steps:
        - {throw: nope, then: {goto: end}, on_error: {limit: 1, at_limit: {goto: note}}}
        - {id: between, log: x}
        - {id: end, log: x}
      detours: {note: {steps: [{id: noting, message: "noted {{ message.error }}"}], then: next}}
    expect: {path: [noting, end], output: noted nope}

  - name: an unhandled error in a detour passes the origin by, to the step around it
    flow:
      steps:
        - block: [{id: origin, throw: first, on_error: {mode: total, limit: 0, each: {goto: mend}}}]
          on_error: {limit: 1, at_limit: next}
      detours: {mend: {steps: [{id: mending, throw: second}], then: retry}}
    expect: {path: [origin, mending], output: {error: second}}

  - name: a jump to another detour hands the origin over
    flow:
      steps: [{id: get, http: "https://api.test", on_error: {mode: total, each: {goto: soft}}}]
      detours:
        soft: {steps: [{id: refresh, throw: expired, on_error: {limit: 1, at_limit: {goto: hard}}}], then: terminate}
        hard: {steps: [{id: login, set: {cause: "{errorStep}"}}], then: retry}
    given: {get: [401, ok]}
    expect: {path: [get, refresh, login, get], vars: {cause: get}}

  - name: leaving a detour puts back the error that it was entered with
    flow:
      steps:
        - {id: origin, throw: the cause, on_error: {limit: 1, at_limit: {goto: tell}}}
        - message: "{{ error.error }}, {errorStep}, {errorDescription}"
      detours: {tell: {steps: [{throw: no mail, on_error: {limit: 1, at_limit: next}}], then: next}}
    expect: {output: "the cause, origin, the cause"}

  - name: leaving a detour that was entered without an error leaves none
    flow:
      steps: [{log: x, then: {goto: tell}}, {message: ["{{ error }}", "{errorStep}"]}]
      detours: {tell: {steps: [{throw: no mail, on_error: {limit: 1, at_limit: next}}], then: next}}
    expect: {output: [null, "{errorStep}"]}

  - name: an error that ends the run from such a detour is the run's error
    flow:
      steps: [{log: x, then: {goto: tell}}]
      detours: {tell: {steps: [{throw: no mail, on_error: {limit: 1, at_limit: terminate}}], then: next}}
    expect: {status: FAILED, error: {error: no mail}}

  - name: a detour may go to a step in the loop of its origin
    flow:
      steps:
        - for_each:
            items: [a, b]
            steps: [{assert: index, on_error: {limit: 1, at_limit: {goto: mend}}}, {id: usual, log: x}, {id: last, log: x}]
      detours: {mend: {steps: [], then: {goto: last}}}
    expect: {path: [last, usual, last]}

  - name: a detour that only a script goes to has its jumps judged when they are taken
    flow:
      steps: [{script: "goto('skip');"}]
      detours: {skip: {steps: [], then: next_item}}
    expect: {status: FAILED, exceptions: 1, logs: [needs a loop]}

  - name: an origin that has passed does not take its then again after a policy has handed it to another detour
    flow:
      steps: [{id: origin, log: x, then: {goto: report}}, {id: after, log: x}]
      detours:
        report: {steps: [{id: send, throw: down, on_error: {limit: 1, at_limit: {goto: note}}}], then: next}
        note: {steps: [{id: noted, log: x}], then: next}
    expect: {path: [origin, send, noted, after]}
