given: {"*": ok}
tests:
  - name: a burst leaves evidence and an alert at its first error and at the limit, and a log line for each
    flow:
      alerts: {to: ops@example.com}
      steps: [{id: get, http: "https://api.test", on_error: {limit: 4}}]
    given: {get: [500, 501, 503, 507]}
    expect:
      status: FAILED
      evidence: [{code: 500, attempt: 1, picture_allowed: true}, {code: 507, attempt: 4}]
      alerts: [step_error, step_error, failed]
      logs: ["500", "501", "503", "507"]

  - name: an error that is both first and at the limit leaves one record, and none on its way up
    flow: {steps: [{block: [{block: [{throw: nope, on_error: {limit: 1}}]}], on_error: {limit: 1}}]}
    expect: {status: FAILED, evidence: [{}]}

  - name: a pass, a next and the end of an item each end a burst
    flow:
      steps:
        - while: {when: index < 2, steps: [{id: get, http: "https://api.test"}, {id: go, throw: nope, on_error: {mode: total, each: next}}]}
        - for_each: {items: [a, b], steps: [{id: leave, throw: nope, on_error: {mode: total, each: next_item}}]}
    given: {get: [503, ok, 503, ok]}
    expect:
      status: PARTIAL
      evidence: [{step: get}, {step: go}, {step: get, attempt: 1}, {step: go, attempt: 1}, {item: a}, {item: b, attempt: 1}]

  - name: a recovery route that comes back does not end a burst
    flow:
      steps: [{id: start, log: x}, {block: [{throw: nope, on_error: {mode: total, limit: 4, each: {goto: start}}}]}]
    expect: {status: FAILED, evidence: [{attempt: 1}, {attempt: 4}]}

  - name: the error that trips the exception limiter leaves a record
    flow: {limits: {exceptions: 3}, steps: [{throw: nope, on_error: {limit: 0}}]}
    expect: {status: TERMINATED, evidence: [{attempt: 1}, {attempt: 3}]}

  - name: a retry block is one burst for all its steps
    flow: {steps: [{retry: {max_attempts: 4, fail_on_error: true, on_process: [{id: one, assert: attempt > 1}, {id: two, throw: nope}]}}]}
    expect: {status: FAILED, evidence: [{step: one, attempt: 1}, {step: two, attempt: 4}]}

  - name: a retry block that gives up without an error leaves one record
    flow: {steps: [{retry: {on_process: [{message: pending}]}}]}
    expect: {evidence: [{kind: not_successful, attempt: 3}]}

  - name: alerts go out only when the flow says
    flow: {alerts: {to: ops@example.com, when: succeeded}, steps: [{throw: nope, on_error: {at_limit: next}}]}
    expect: {alerts: [succeeded]}

  - name: no picture in a flow with a secret, whose value is masked and still sent
    secrets: {TOKEN: s3cr3t}
    flow: {secrets: [TOKEN], steps: [{id: get, http: {url: "https://api.test", headers: {x-key: "{{ secrets.TOKEN }}"}}}]}
    given: {get: [503, ok]}
    expect: {evidence: [{picture_allowed: false}], masked: [s3cr3t], sent: {get: [{headers: {x-key: s3cr3t}}, {}]}}

  - name: no picture from the first sensitive step on, and what it types and outputs is masked
    flow:
      steps:
        - {throw: before, on_error: {limit: 1, at_limit: next}}
        - {id: login, http: {method: POST, url: "https://api.test", body: {pin: "7731"}}, sensitive: true}
        - throw: after
    given: {login: {body: {session: abc}}}
    expect: {status: FAILED, evidence: [{picture_allowed: true}, {picture_allowed: false}], masked: ["7731", abc]}

  - name: sensitive names mark variables and keys at any depth, and credentials are always marked
    input: {people: [{cpf: "111"}]}
    flow:
      sensitive: [cpf]
      steps:
        - set: {cpf: "222"}
        - {id: get, http: {url: "https://api.test", auth: {bearer: tk}}}
        - script: "return {a: {cpf: '444'}};"
    given: {get: {body: {cpf: "333"}}}
    expect: {masked: ["111", "222", "333", "444", tk]}

  - name: errorDescription is masked, so a flow's own report can hold it, and error is not
    secrets: {TOKEN: s3cr3t}
    flow:
      secrets: [TOKEN]
      steps:
        - {throw: "{{ secrets.TOKEN }} was refused", on_error: {limit: 1, at_limit: next}}
        - {id: report, mail: {to: ops@example.com, subject: "{errorDescription}", text: "{{ error.error }}"}}
    expect: {sent: {report: [{subject: ••• was refused, text: s3cr3t was refused}]}}

  - name: a sensitive step marks the headers that carry data, both ways
    flow:
      steps:
        - {id: get, http: {url: "https://api.test", headers: {X-Key: abc123, Accept: text/csv}}, sensitive: true}
        - {throw: text/csv abc123 def456 gzip, on_error: {limit: 1, at_limit: next}}
        - message: "{errorDescription}"
    given: {get: {headers: {x-session: def456, content-encoding: gzip}}}
    expect: {output: text/csv ••• ••• gzip}
