given: {"*": ok}
tests:
  - name: max_attempts is 3 by default, with no wait between attempts
    flow: {steps: [{retry: {on_process: [{id: quote, http: "https://shop.test/quote"}]}}]}
    given: {quote: 500}
    expect: {runs: {quote: 3}, elapsed: 0, exceptions: 3, output: {success: false, kind: http, step: quote, attempt: 3}}

  - name: max_attempts counts the first attempt, so 2 is one more try
    flow: {steps: [{retry: {max_attempts: 2, on_process: [{id: quote, http: "https://shop.test/quote"}]}}]}
    given: {quote: [500, 500, ok]}
    expect: {runs: {quote: 2}, output: {success: false}}

  - name: on_process runs whole at each attempt, and stops at the first success
    flow:
      steps:
        - retry:
            max_attempts: 9
            on_process: [{id: cart, http: "https://shop.test/cart"}, {id: quote, http: "https://shop.test/quote"}]
    given: {quote: [500, {body: {total: 12}}]}
    expect: {calls: [cart, quote, cart, quote], output: {success: true, body: {total: 12}}}

  - name: success must be the boolean true
    flow:
      vars: {answers: [{success: false}, {success: "true"}, {success: 1}, {}, text, null, {success: true}]}
      steps: [{retry: {max_attempts: 20, on_process: [{id: pick, message: "{{ vars.answers[attempt - 1] }}"}]}}]
    expect: {runs: {pick: 7}, exceptions: 0, evidence: []}

  - name: any message is accepted, and the output is that of the last step run
    input: [1, two]
    flow: {steps: [{retry: {on_process: [{message: {success: true, got: "{{ message }}"}}]}}]}
    expect: {output: {got: [1, two]}}

  - name: the next attempt receives the last message
    input: {trail: ""}
    flow: {steps: [{retry: {on_process: [{message: {trail: "{{ message.trail }}p"}}]}}]}
    expect: {output: {trail: ppp}}

  - name: the next attempt receives the message of on_exception
    input: {trail: ""}
    flow:
      steps:
        - retry:
            max_attempts: 2
            on_process: [{message: {trail: "{{ message.trail }}p"}}]
            on_exception: [{message: {trail: "{{ message.trail }}e"}}]
    expect: {output: {trail: pepe}}

  - name: after an error the next attempt receives that error
    flow:
      steps:
        - retry:
            max_attempts: 2
            on_process: [{append: {seen: "{{ message.code ?? 'input' }}"}}, {throw: {error: busy, code: 429}}]
    expect: {vars: {seen: [input, 429]}}

  - name: same_input gives each attempt the input of the block
    input: {sku: A1}
    flow:
      steps:
        - retry:
            same_input: true
            on_process: [{id: stock, http: "https://shop.test/{{ message.sku }}"}]
            on_exception: [{message: other}]
    given: {stock: [500, ok]}
    expect: {sent: {stock: [{url: "https://shop.test/A1"}, {url: "https://shop.test/A1"}]}}

  - name: on_exception receives the details of the error
    flow:
      steps:
        - retry:
            max_attempts: 1
            on_process: [{id: quote, http: "https://shop.test/quote"}]
            on_exception: [{set: {got: "{{ message }}", latest: "{{ error.code }}"}}]
    given: {quote: {status: 409, body: {why: locked}}}
    expect: {vars: {latest: 409, got: {success: false, error: GET /quote answered 409, body: {why: locked}}}}

  - name: on_exception receives the last message of an attempt that raised nothing
    flow:
      steps:
        - retry:
            max_attempts: 1
            on_process: [{message: {job: running}}]
            on_exception: [{set: {got: "{{ message.job }}", kind: "{{ error.kind }}"}}]
    expect: {vars: {got: running, kind: not_successful}, exceptions: 0}

  - name: on_exception with success true passes the block, even with fail_on_error
    flow:
      steps:
        - retry:
            fail_on_error: true
            on_process: [{id: quote, http: "https://shop.test/quote"}]
            on_exception: [{message: {success: true, price: list}}]
    given: {quote: 500}
    expect: {runs: {quote: 1}, output: {success: true, price: list}}

  - name: on_exception may state its success in a script
    flow:
      steps:
        - retry:
            on_process: [{id: fail, throw: nope}]
            on_exception: [{script: "return {success: attempt == 2};"}, {log: decided}]
    expect: {runs: {fail: 2}, output: {success: true}}

  - name: on_exception with success false or none lets the attempts go on
    flow:
      steps:
        - retry:
            on_process: [{id: fail, throw: nope}]
            on_exception: [{message: "{{ attempt == 1 ? {success: false} : {} }}"}]
    expect: {runs: {fail: 3}}

  - name: the success of a work step in on_exception becomes false
    flow:
      steps:
        - retry:
            on_process: [{id: fail, throw: nope}]
            on_exception: [{http: "https://shop.test/token"}, {script: "bm.bmLog('renewed');"}]
    expect: {runs: {fail: 3}, output: {success: false, status: 200}}

  - name: an error in on_exception fails the block, even without fail_on_error
    flow:
      steps:
        - retry:
            on_process: [{id: fail, throw: nope}]
            on_exception: [{id: token, http: "https://shop.test/token"}]
    given: {token: 503}
    expect: {status: FAILED, path: [fail, token], error: {step: token, code: 503}}

  - name: fail_on_error true, no on_exception - the flow stops after all attempts
    flow:
      steps:
        - {id: block, retry: {fail_on_error: true, on_process: [{id: quote, http: "https://shop.test/quote"}]}}
        - {id: later, log: later}
    given: {quote: [500, 501, 503]}
    expect:
      status: FAILED
      path: [block, quote, quote, quote]
      exceptions: 4
      error: {kind: exhausted, step: block, inDoubt: false, body: {code: 503, step: quote}}

  - name: fail_on_error true, with on_exception - it runs after each attempt, and the flow stops
    flow:
      steps:
        - retry: {max_attempts: 2, fail_on_error: true, on_process: [{id: fail, throw: nope}], on_exception: [{id: note, message: noted}]}
        - {id: later, log: later}
    expect: {status: FAILED, path: [fail, note, fail, note], error: {kind: exhausted, body: {error: nope}}}

  - name: fail_on_error false, no on_exception - the next step receives the last result
    flow:
      steps:
        - retry: {max_attempts: 2, on_process: [{throw: "try {{ attempt }}"}]}
        - set: {got: "{{ message.error }}"}
    expect: {vars: {got: try 2}, exceptions: 2, logs: [gave up after 2 attempts]}

  - name: fail_on_error false, with on_exception - it runs after each attempt, and the flow goes on
    flow:
      steps:
        - retry: {max_attempts: 2, on_process: [{id: fail, throw: nope}], on_exception: [{id: note, message: noted}]}
        - {id: later, set: {got: "{{ message }}"}}
    expect: {path: [fail, note, fail, note, later], vars: {got: noted}}

  - name: throw and assert in on_process fail only the attempt
    flow:
      steps:
        - retry:
            fail_on_error: true
            on_process: [{if: attempt == 1, throw: first}, {assert: attempt == 3}, {message: {success: true}}]
    expect: {exceptions: 2}

  - name: timeout is 30 seconds by default, for all attempts together
    flow: {steps: [{retry: {max_attempts: 99, on_process: [{id: quote, http: "https://shop.test/quote"}]}}]}
    given: {quote: {status: 500, takes: 12s}}
    expect: {times: {quote: [0, 12s, 24s]}, elapsed: 30s, exceptions: 2, output: {kind: timeout, body: {code: 500}}}

  - name: timeout stops the running step, and on_exception does not run
    flow:
      steps:
        - retry:
            timeout: 2s
            on_process: [{id: quote, http: "https://shop.test/quote"}]
            on_exception: [{id: note, log: noted}]
    given: {quote: timeout}
    expect: {path: [quote], elapsed: 2s, exceptions: 0, output: {success: false, kind: timeout, body: null}}

  - name: timeout with fail_on_error raises a timeout error
    flow: {steps: [{id: block, retry: {timeout: 2s, fail_on_error: true, on_process: [{wait: 1h}]}}]}
    expect: {status: FAILED, elapsed: 2s, exceptions: 1, error: {kind: timeout, step: block}}

  - name: timeout covers on_exception too
    flow: {steps: [{retry: {timeout: 2s, on_process: [{throw: nope}], on_exception: [{wait: 1h}]}}]}
    expect: {elapsed: 2s, output: {kind: timeout, body: {error: nope}}}

  - name: a step that times out just before the block does fails only its attempt
    flow: {steps: [{retry: {timeout: 1s, on_process: [{id: quote, http: "https://shop.test/quote", timeout: 900ms}]}}]}
    given: {quote: [timeout, ok]}
    expect: {times: {quote: [0, 900ms]}, exceptions: 1, output: {success: true}}

  - name: timeout 0 is none
    flow: {steps: [{retry: {timeout: 0, on_process: [{wait: 1h}, {message: {success: true}}]}}]}
    expect: {elapsed: 1h, output: {success: true}}

  - name: the timeout of an outer block stops an inner one
    flow:
      steps:
        - id: outer
          retry: {timeout: 3s, on_process: [{retry: {timeout: 1m, on_process: [{wait: 1h}]}}, {id: later, log: later}]}
    expect: {elapsed: 3s, path: [outer], output: {step: outer}}

  - name: interval and backoff space the attempts, and a wait past the timeout is not begun
    flow:
      steps:
        - retry: {max_attempts: 9, timeout: 10s, interval: 1s, backoff: {}, on_process: [{id: quote, http: "https://shop.test/quote"}]}
    given: {quote: 500}
    expect: {times: {quote: [0, 1s, 3s, 7s]}, elapsed: 7s, output: {code: 500}}

  - name: attempt is that of the innermost block
    flow:
      steps:
        - retry:
            max_attempts: 2
            on_process:
              - retry: {max_attempts: 2, on_process: [{append: {seen: "in {{ attempt }}"}}]}
              - append: {seen: "out {{ attempt }}"}
    expect: {vars: {seen: [in 1, in 2, out 1, in 1, in 2, out 2]}}

  - name: a step with a policy of its own spends it within each attempt
    flow:
      steps:
        - retry:
            max_attempts: 2
            on_process: [{id: quote, http: "https://shop.test/quote", on_error: {interval: 1s}}]
    given: {quote: 500}
    expect: {times: {quote: [0, 1s, 2s, 2s]}}

  - name: a jump leaves the block without on_exception or an error
    flow:
      steps:
        - retry: {fail_on_error: true, on_process: [{log: bye, then: {goto: out}}], on_exception: [{id: note, log: noted}]}
          then: terminate
        - {id: out, log: out}
    expect: {path: [out], exceptions: 0}
