given: {"*": ok}
tests:
  - name: the action limiter counts containers and repeats, and lets exactly N start
    flow: {limits: {actions: 4}, steps: [{block: [{id: get, http: "https://api.test"}]}]}
    given: {get: [503, 503, ok]}
    expect: {actions: 4}

  - name: the action limiter is the ceiling of limit 0
    flow: {limits: {actions: 5}, steps: [{id: fail, throw: nope, on_error: {limit: 0}}]}
    expect: {status: TERMINATED, reason: action_limit, runs: {fail: 5}, output: null, error: {step: fail}}

  - name: the action limiter ends a cycle with no exit, which leaves evidence at each lap
    flow:
      limits: {actions: 6}
      steps: [{id: fail, throw: nope, on_error: {limit: 2, at_limit: {goto: mend}}}, {id: mend, log: x, then: {goto: fail}}]
    expect: {status: TERMINATED, path: [fail, fail, mend, fail, mend, fail], evidence: [{attempt: 1}, {attempt: 2}, {attempt: 1}, {attempt: 1}]}

  - name: unset, the run and each lap have 10,000 actions of their own
    flow: {steps: [{log: x}, {for_each: {items: [1, 2], steps: [{id: spin, if: index, set: {}, then: {goto: spin}}]}}]}
    expect: {status: TERMINATED, reason: action_limit, actions: 10002}

  - name: actions 0 is no limit
    flow:
      limits: {actions: 0, exceptions: 0}
      steps: [{id: get, http: "https://api.test", on_error: {limit: 0, interval: 0}}]
    given: {get: [{status: 503, times: 10000}, ok]}
    expect: {actions: 10001}

  - name: the exception limiter adds up all steps, never resets, and outranks their policies
    flow:
      limits: {exceptions: 2}
      steps:
        - {id: one, http: "https://api.test"}
        - retry: {on_process: [{id: two, throw: nope, on_error: {limit: 1, at_limit: next}}], on_exception: [{id: note, log: x}]}
    given: {one: [503, ok]}
    expect: {status: TERMINATED, reason: exception_limit, path: [one, one, two], error: {step: two}}

  - name: the timeout of the run stops any step, and nothing catches it
    flow: {limits: {timeout: 10s}, steps: [{retry: {on_process: [{id: get, http: "https://api.test"}]}, on_error: {at_limit: next}}]}
    given: {get: timeout}
    expect: {status: TERMINATED, reason: timeout, elapsed: 10s, error: null}

  - name: cancel stops a write in flight, and says that it may have happened
    flow: {steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}
    given: {pay: timeout}
    cancel_after: 2s
    expect: {status: CANCELLED, reason: null, elapsed: 2s, logs: [may or may not have happened]}

  - name: a cycle of skipped steps ends, although it spends no actions
    flow: {steps: [{log: x, then: {goto: idle}}, {decision: [{steps: [{id: idle, if: false, log: x}], then: {goto: idle}}]}]}
    expect: {status: TERMINATED, reason: action_limit, actions: 1}
