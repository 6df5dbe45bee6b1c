given: {"*": ok}
tests:
  - name: a false if skips the step, its action and its then
    flow: {steps: [{id: one, if: false, log: x, then: terminate}, {id: two, log: x}]}
    expect: {path: [two], actions: 1}

  - name: if is checked again before a repeat
    flow: {steps: [{id: fail, if: "!error", throw: nope, on_error: {interval: 0}}, {id: later, log: x}]}
    expect: {path: [fail, later], output: {}}

  - name: save keeps the output and leaves the message
    input: before
    flow: {steps: [{id: get, http: "https://api.test", save: reply}, {block: [{message: inner}], save: "{made}"}]}
    given: {get: {body: [1]}}
    expect: {output: before, vars: {reply: {success: true, status: 200, body: [1]}, made: inner}}

  - name: a step without an id is named by its kind and position
    flow: {steps: [{log: x}, {block: [{log: x}, {throw: nope}]}]}
    expect: {status: FAILED, error: {step: "throw#2.2"}}

  - name: a work step times out after 30 seconds, unless its timeout is 0
    flow:
      steps:
        - {id: patient, http: "https://api.test", timeout: 0}
        - {id: usual, http: "https://api.test", on_error: {limit: 1}}
    given: {patient: {takes: 2h}, usual: {takes: 2h}}
    expect: {status: FAILED, elapsed: 2h30s, error: {kind: timeout, step: usual}}

  - name: the timeout of a container stops the work in it, is its own error, and is fresh for each run
    flow: {steps: [{id: slow, block: [{id: get, http: "https://api.test"}], timeout: 3s, on_error: {limit: 2, interval: 1s}}]}
    given: {get: timeout}
    expect: {status: FAILED, times: {get: [0, 4s]}, elapsed: 7s, exceptions: 2, error: {kind: timeout, step: slow}}

  - name: the timeout of a container cuts a policy's wait short
    flow: {steps: [{id: slow, block: [{id: get, http: "https://api.test"}], timeout: 7s}]}
    given: {get: 503}
    expect: {status: FAILED, runs: {get: 2}, elapsed: 7s, error: {step: slow}}

  - name: set works in order, and append makes its list
    flow: {steps: [{set: {a: 2, b: "{{ vars.a * 2 }}"}}, {append: {all: "{a}"}}, {append: {all: ["{b}"]}}]}
    expect: {vars: {b: 4, all: [2, [4]]}, output: {}}

  - name: append does not change a copy of the list
    flow: {vars: {all: [1]}, steps: [{set: {copy: "{all}"}}, {append: {all: 2}}]}
    expect: {vars: {all: [1, 2], copy: [1]}}

  - name: append refuses what is no list
    flow: {vars: {all: text}, steps: [{append: {all: 2}}]}
    expect: {status: FAILED, error: {kind: expression}}

  - name: log and wait leave the message, and the wait may be a placeholder
    input: {pause: 90m}
    flow: {steps: [{log: "pausing {{ input.pause }}"}, {wait: "{{ input.pause }}"}, {wait: 0}]}
    expect: {elapsed: 90m, logs: [pausing 90m], output: {pause: 90m}}

  - name: a wait without a unit is an error
    input: {pause: 90}
    flow: {steps: [{wait: "{{ input.pause }}"}]}
    expect: {status: FAILED, error: {kind: expression, error: {contains: no unit}}}

  - name: throw takes a text, or an error with its code and body
    flow:
      steps:
        - {throw: plain, save: first, on_error: {limit: 1, at_limit: next}}
        - throw: {error: "not {processName}", code: 404, body: {at: "{{ 1 + 1 }}"}}
    expect:
      status: FAILED
      vars: {first: {error: plain, code: 500, kind: thrown}}
      error: {error: not steps, code: 404, body: {at: 2}, permanent: false}

  - name: assert passes the message on, or raises
    input: {n: 1}
    flow: {steps: [{assert: message.n}, {assert: {that: message.n > 1, error: too few, code: 422}}]}
    expect: {status: FAILED, error: {kind: thrown, error: too few, code: 422}}

  - name: decision takes the first route that holds, and joins
    flow:
      steps:
        - decision:
            - {when: 1 > 2, steps: [{id: one, log: x}]}
            - {when: 2 > 1, steps: [{id: two, message: two}]}
            - {steps: [{id: three, log: x}]}
        - {id: join, log: x}
    expect: {path: [two, join], output: two}

  - name: decision may take no route, and its own then follows
    flow: {steps: [{decision: [{when: false, then: terminate}], then: finish}, {id: later, log: x}]}
    expect: {path: []}

  - name: the then of a route replaces that of the decision, also after a next
    flow:
      steps:
        - decision: [{steps: [{throw: nope, on_error: {limit: 1, at_limit: next}}], then: {goto: end}}]
          then: terminate
        - {id: between, log: x}
        - {id: end, log: x}
    expect: {path: [end]}

  - name: while carries the message over, and may run no lap
    input: 1
    flow: {steps: [{while: {when: false, steps: [{throw: never}]}}, {while: {when: message < 9, max: 4, steps: [{message: "{{ message * 2 }}"}]}}]}
    expect: {output: 16}

  - name: a lap of while beyond max is an exhausted error
    flow: {steps: [{id: poll, while: {when: true, max: 2, steps: [{append: {laps: "{{ index }}"}}]}}]}
    expect: {status: FAILED, vars: {laps: [0, 1]}, error: {kind: exhausted, step: poll}}

  - name: call has its own variables and input, and gives its output
    flows:
      tax.yaml: {vars: {rate: 2}, steps: [{set: {own: 1}}, {message: "{{ [input * vars.rate, vars.outer ?? 'unseen', vars.processName] }}"}]}
    flow: {vars: {outer: 1}, steps: [{call: {flow: tax.yaml, input: 21}}]}
    expect: {output: [42, unseen, tax], vars: {own: null, processName: steps}}

  - name: call passes the message by default, and finish returns from it
    input: hello
    flows:
      echo.yaml: {steps: [{block: [{message: "{{ input }}!", then: finish}]}, {throw: never}]}
    flow: {steps: [{call: echo.yaml}, {id: later, log: x}]}
    expect: {output: hello!, path: [later]}

  - name: an error of a called flow meets the policy of the call, which starts it anew
    flows:
      part.yaml: {vars: {runs: []}, steps: [{append: {runs: 1}}, {id: get, http: "https://api.test/{{ vars.runs.length }}", on_error: {limit: 1}}]}
    flow: {steps: [{call: part.yaml, on_error: {limit: 2}}]}
    given: {part/get: 503}
    expect: {status: FAILED, sent: {part/get: [{url: "https://api.test/1"}, {url: "https://api.test/1"}]}, vars: {errorStep: get}}

  - name: terminate in a called flow ends the run
    flows: {part.yaml: {steps: [{log: x, then: terminate}]}}
    flow: {steps: [{call: part.yaml, on_error: {at_limit: next}}]}
    expect: {status: FAILED, reason: terminate}

  - name: a called flow runs inside the limits of the run, and on its page
    flows: {part.yaml: {limits: {actions: 99}, steps: [{id: look, browser: {read: h1}}, {log: x}]}}
    flow: {limits: {actions: 3}, steps: [{browser: {open: "https://portal.test"}}, {call: part.yaml}]}
    expect: {status: TERMINATED, reason: action_limit, runs: {part/look: 1}, exceptions: 0}

  - name: a second call does not go on with the batch that the first one left
    flows:
      part.yaml:
        steps:
          - for_each: {items: "{{ input }}", steps: [{id: get, http: "https://api.test/{item}", on_error: {limit: 1, at_limit: {goto: end}}}]}
          - {id: end, log: x}
    flow: {steps: [{call: {flow: part.yaml, input: [a, b]}}, {call: {flow: part.yaml, input: [c]}}]}
    given: {part/get: [503, ok]}
    expect: {sent: {part/get: [{url: "https://api.test/a"}, {url: "https://api.test/c"}]}}

  - name: recall finds what earlier runs and this one remembered, or its default
    remembered: {cursor: 40}
    flow:
      steps:
        - {recall: cursor, save: old}
        - {recall: {key: other, default: "{{ 1 + 1 }}"}, save: none}
        - remember: {key: cursor, value: "{{ vars.old.value + 2 }}"}
        - remember: {key: "seen {old.value}"}
        - recall: cursor
    expect:
      vars: {old: {found: true, value: 40}, none: {success: true, found: false, value: 2}}
      remembered: {cursor: 42, seen 40: true}
      output: {value: 42}

  - name: accept makes a status good, and fail_if makes a reply bad
    flow:
      steps:
        - {id: absent, http: {url: "https://api.test", accept: [404]}}
        - {id: soft, http: {url: "https://api.test", fail_if: response.body.fault}}
    given: {absent: 404, soft: [{body: {fault: busy}}, {body: {error: harmless}}]}
    expect: {runs: {absent: 1, soft: 2}, evidence: [{kind: http, code: 200, body: {fault: busy}}]}

  - name: the body of a reply can name the wait, or make the error permanent
    flow: {steps: [{id: get, http: {url: "https://api.test", retry_after: response.body.wait, permanent_if: response.body.gone}}]}
    given: {get: [{status: 500, body: {wait: 40}}, {status: 500, body: {gone: true}}]}
    expect: {status: FAILED, times: {get: [0, 40s]}}

  - name: a closed gate spends neither attempts nor the timeout
    flow: {gates: {erp: {}}, steps: [{id: get, http: "https://api.test", gate: erp}]}
    closed_gates: {erp: 10m}
    expect: {times: {get: [10m]}, actions: 1, exceptions: 0}

  - name: a script gives what it returns, or else the message, and sees copies
    input: {n: 1}
    flow:
      vars: {user: {name: Rui}}
      steps: [{script: "return {n: message.n + 1};"}, {script: "message.n = 9; vars.user.name = 'x';"}, {script: "return [message.n, vars.user.name];"}]
    expect: {output: [2, Rui]}

  - name: bm.get takes a fallback, bm.done sets variables, and braces are optional
    flow:
      vars: {a: 1}
      steps: [{script: "console.log('sum', 3); bm.done('ok', {'{b}': bm.get('a') + bm.get('{none}', 2), c: 4});"}, {script: "bm.done();"}]
    expect: {vars: {b: 3, c: 4}, logs: [sum 3]}

  - name: a script that fails changes no variable, and keeps its log
    flow: {steps: [{script: "bm.done('', {a: 1}); bm.bmLog('so far'); null.x;", on_error: {limit: 1}}]}
    expect: {status: FAILED, vars: {a: null}, logs: [so far], error: {kind: script}}

  - name: the goto of a script replaces its then, and the reason of terminate is logged
    flow:
      steps:
        - {script: "goto('end'); return 1;", then: finish}
        - {id: between, script: "return 2;"}
        - {id: end, script: "terminate('out of ' + message);"}
    expect: {status: FAILED, reason: terminate, path: [end], logs: [out of 1], error: null}

  - name: a script cannot go to a step that is unknown or in a loop
    flow:
      steps:
        - {script: "goto('insde');", on_error: {limit: 1, at_limit: next}}
        - script: "goto('inside');"
        - for_each: {items: [], steps: [{id: inside, log: x}]}
    expect: {status: FAILED, logs: ["did you mean `inside`?", cannot enter]}

  - name: a label follows its variable, and one without a value is left out
    flow:
      labels: {order: "{{ input.number }}", stage: "{stage}", absent: "{{ input.other }}"}
      steps: [set: {stage: new}, set: {stage: paid}]
    input: {number: 7}
    expect: {labels: {order: "7", stage: paid}}
