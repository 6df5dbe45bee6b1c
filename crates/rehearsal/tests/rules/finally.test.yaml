given: {"*": ok}
tests:
  - name: it runs after a pass, without an error, and leaves the output
    flow:
      steps:
        - {throw: earlier, on_error: {limit: 1, at_limit: next}}
        - {block: [{message: made}], finally: [{set: {saw: "{{ error?.error ?? 'none' }}"}}, {message: cleaned}]}
    expect: {output: made, vars: {saw: none, errorDescription: earlier}}

  - name: it runs on each run of the block, before the policy, and sees the error
    flow:
      steps:
        - block: [{id: work, throw: nope}]
          finally: [{id: clean, append: {saw: "{{ error.error }}"}}]
          on_error: {limit: 2}
    expect: {status: FAILED, path: [work, clean, work, clean], vars: {saw: [nope, nope]}, error: {step: work}}

  - name: it runs when a jump leaves the block, inner ones first
    flow:
      steps:
        - for_each:
            items: [1, 2]
            steps:
              - block: [{block: [{decision: [{when: index, then: finish}, {then: next_item}]}], finally: [{id: inner, log: x}]}]
                finally: [{id: outer, log: x}]
    expect: {path: [inner, outer, inner, outer]}

  - name: it sees the error when the jump of a policy leaves the block
    flow:
      steps:
        - block: [{throw: nope, on_error: {limit: 1, at_limit: {goto: out}}}]
          finally: [{set: {saw: "{{ error.error }}"}}]
        - {id: out, log: x}
    expect: {vars: {saw: nope}}

  - name: it runs on terminate
    flow: {steps: [{block: [{script: "terminate();"}], finally: [{id: clean, log: x}]}]}
    expect: {status: FAILED, reason: terminate, path: [clean]}

  - name: it waits for a detour that comes back
    flow:
      steps: [{block: [{id: work, log: x, then: {goto: side}}, {id: more, log: x}], finally: [{id: clean, log: x}]}]
      detours: {side: {steps: [{id: aside, log: x}], then: next}}
    expect: {path: [work, aside, more, clean]}

  - name: it runs after a timeout, which does not cut it short
    flow: {steps: [{retry: {timeout: 1s, on_process: [{block: [{wait: 1h}], finally: [{wait: 5s}, {id: clean, log: x}]}]}}]}
    expect: {path: [clean], elapsed: 6s, output: {kind: timeout}}

  - name: its error fails a block that had passed
    flow: {steps: [{block: [{log: x}], finally: [{id: clean, throw: stuck}]}]}
    expect: {status: FAILED, runs: {clean: 1}, error: {step: clean}}

  - name: its error does not hide that of the block
    flow: {steps: [{block: [{id: work, throw: nope}], finally: [{throw: stuck}]}]}
    expect: {status: FAILED, exceptions: 2, error: {step: work}}

  - name: it does not run for a block that is skipped, or on a limiter
    flow:
      limits: {exceptions: 1}
      steps: [{if: false, block: [], finally: [{id: one, log: x}]}, {block: [{throw: nope}], finally: [{id: two, log: x}]}]
    expect: {status: TERMINATED, path: []}

  - name: it runs on cancel, inner ones first, and nothing else does
    flow:
      steps:
        - block: [{block: [{wait: 1h}, {id: more, log: x}], finally: [{id: inner, throw: stuck}]}]
          finally: [{id: outer, log: x}]
        - {id: after, log: x}
    cancel_after: 1m
    expect: {status: CANCELLED, path: [inner, outer]}

  - name: a cancel gives it 30 seconds
    flow: {steps: [{block: [{wait: 1h}], finally: [{wait: 1h}, {id: late, log: x}]}]}
    cancel_after: 1m
    expect: {status: CANCELLED, path: [], elapsed: 90s}

  - name: on cancel it runs for each item in progress, with its variables
    flow:
      steps:
        - for_each:
            items: [a, b, c]
            concurrency: 2
            steps: [{block: [{wait: 1h}], finally: [{id: unlock, http: {method: DELETE, url: "https://erp.test/{item}"}}]}]
    cancel_after: 1m
    expect: {status: CANCELLED, sent: {unlock: [{url: "https://erp.test/a"}, {url: "https://erp.test/b"}]}}

  - name: a cancel inside it starts it again, without the writes that it has made
    flow:
      steps:
        - block: [{log: x}]
          finally: [{id: refund, http: {method: POST, url: "https://erp.test/a"}}, {wait: 10s}, {id: last, log: x}]
    cancel_after: 5s
    expect: {status: CANCELLED, calls: [refund], runs: {last: 1}}
