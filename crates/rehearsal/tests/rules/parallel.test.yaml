given: {"*": ok}
flows:
  quote.yaml:
    steps:
      - parallel:
          credit:
            - {id: check, http: {method: POST, url: "https://shop.test/credit"}, save: credit}
            - {id: score, http: "https://shop.test/score", on_error: {limit: 1}}
          freight:
            - {id: quote, http: {method: POST, url: "https://shop.test/freight"}}
            - {set: {freight: "{{ message }}"}}
flow: quote.yaml
tests:
  - name: branches overlap, and their last messages and variables are joined
    given: {check: {takes: 2s, body: 1}, score: {takes: 1s, body: 2}, quote: {takes: 2s, body: 3}}
    expect: {elapsed: 3s, output: {credit: {body: 2}, freight: {body: 3}}, vars: {credit: {body: 1}, freight: {body: 3}}}

  - name: a resume does not repeat a finished branch, nor the passed steps of the failed one
    given: {score: [{status: 500, takes: 1s}, ok], quote: {body: 3}}
    expect: {status: FAILED, error: {step: score}}
    resume: {expect: {runs: {check: 1, quote: 1, score: 2}, output: {freight: {body: 3}}}}

  - name: when a branch fails, a write in flight finishes and its branch stops before its next step
    given: {check: {takes: 5s}, quote: [{status: 422, takes: 1s}, ok]}
    expect: {status: FAILED, error: {step: quote}, elapsed: 5s, calls: [check, quote]}
    resume: {expect: {writes: {check: 1, quote: 1}, runs: {score: 1}}}

  - name: a write in doubt in a branch is resolved like any other
    given: {quote: {is: lost, takes: 1s}}
    expect: {status: FAILED, error: {inDoubt: true}}
    resume:
      - {refused: may have happened}
      - {with: skip, expect: {writes: {check: 1, quote: 1}}}

  - name: each branch starts with the message of the step
    input: {n: 2}
    flow: {steps: [{parallel: {a: [{message: "{{ message.n + 1 }}"}], b: [{message: "{{ message.n * 5 }}"}]}}]}
    expect: {output: {a: 3, b: 10}}

  - name: a failed branch stops a sibling that waits for a signal
    flow: {steps: [{parallel: {a: [{id: paid, wait: {signal: paid}}], b: [{wait: 1s}, {throw: stop}]}}]}
    given: {paid: timeout}
    expect: {status: FAILED, elapsed: 1s}

  - name: the timeout of the step covers all its branches
    flow: {steps: [{parallel: {a: [{wait: 1h}], b: [{wait: 2h}]}, timeout: 1m, on_error: {limit: 1}}]}
    expect: {status: FAILED, elapsed: 1m, error: {kind: timeout}}

  - name: a policy that repeats the step does not send a finished write again
    flow:
      steps:
        - parallel:
            a: [{id: pay, http: {method: POST, url: "https://shop.test/pay"}}]
            b: [{id: look, http: "https://shop.test/look", on_error: {limit: 1}}]
          on_error: {limit: 3}
    given: {look: [{status: 500, takes: 1s}, ok]}
    expect: {writes: {pay: 1}, runs: {look: 2}}
