given: {"*": ok}
tests:
  - name: a lost reply is not repeated, and the error names the two ways out
    flow: {steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {limit: 0}}]}
    given: {pay: [lost, ok]}
    expect: {status: FAILED, runs: {pay: 1}, elapsed: 0, error: {inDoubt: true}, logs: ["add `verify` to look it up, or `effect: idempotent`"]}

  - name: a timeout, a crash and most 5xx leave a doubt, and other failures do not
    flow:
      steps:
        - for_each:
            items: [1, 2, 3, 4, 5, 6, 7]
            steps:
              - {id: pay, http: {method: PATCH, url: "https://bank.test"}, on_error: {limit: 1, at_limit: next}}
              - append: {doubts: "{{ message.inDoubt }}"}
    given: {pay: [timeout, crash_before, 502, 504, refused, 500, 503]}
    expect: {vars: {doubts: [true, true, true, true, false, true, false]}}

  - name: reads and idempotent steps are repeated, and mail, appends, SQL changes and clicks are not
    flow:
      defaults: {on_error: {limit: 2, at_limit: next}}
      steps:
        - {id: get, http: "https://bank.test"}
        - {id: put, http: {method: PUT, url: "https://bank.test"}}
        - {id: delete, http: {method: DELETE, url: "https://bank.test"}}
        - {id: replace, write: {path: a.txt, value: x}}
        - {id: select, sql: {url: "sqlite:a.db", query: select 1}}
        - {id: open, browser: {open: "https://bank.test"}}
        - {id: fill, browser: {fill: {"#a": x}}}
        - {id: mail, mail: {to: a@example.com, text: x}}
        - {id: add, write: {path: a.txt, value: x, append: true}}
        - {id: update, sql: {url: "sqlite:a.db", query: update t set a = 1}}
        - {id: click, browser: {click: "#a"}}
        - {id: press, browser: {press: Enter}}
    given: {"*": lost}
    expect:
      runs: {get: 2, put: 2, delete: 2, replace: 2, select: 2, open: 2, fill: 2, mail: 1, add: 1, update: 1, click: 1, press: 1}

  - name: effect idempotent lets a POST be repeated, and effect write guards a GET
    flow:
      steps:
        - {id: pay, http: {method: POST, url: "https://bank.test"}, effect: idempotent}
        - {id: fire, http: "https://bank.test/fire", effect: write}
    given: {pay: [timeout, lost, ok], fire: lost}
    expect: {status: FAILED, keys: {pay: AAA}, runs: {fire: 1}}

  - name: effect idempotent on a container covers the writes in it
    flow: {steps: [{retry: {on_process: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}, effect: idempotent}]}
    given: {pay: [lost, ok]}
    expect: {keys: {pay: AA}}

  - name: a crash runs a read or an idempotent step again, and counts nothing
    flow: {steps: [{id: get, http: "https://bank.test"}, {id: put, http: {method: PUT, url: "https://bank.test"}}]}
    given: {get: [crash_after, ok], put: [crash_after, ok]}
    expect: {calls: [get, get, put, put], actions: 2, exceptions: 0}

  - name: a crash takes the page along
    flow: {steps: [{browser: {open: "https://bank.test"}}, {id: look, browser: {read: h1}}]}
    given: {look: [crash_before, ok]}
    expect: {status: FAILED, error: {kind: no_page, permanent: false}}

  - name: a page action does not repeat a click in doubt
    flow: {steps: [{browser: {open: "https://bank.test"}}, {id: send, browser: {click: "#send"}, on_error: {mode: total, each: reload}}]}
    given: {send: [error, timeout, ok]}
    expect: {status: FAILED, runs: {send: 2}, page_actions: [reload]}

  - name: a container that holds a write in doubt is not repeated, whatever its error
    flow:
      steps:
        - block: [{id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {at_limit: next}}, {id: check, throw: other}]
          on_error: {}
    given: {pay: lost}
    expect: {status: FAILED, path: [pay, check]}

  - name: a loop is repeated if the write in doubt belongs to an item that is over
    flow:
      steps:
        - for_each:
            items: [a, b]
            steps:
              - {id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {at_limit: next}}
              - {id: get, http: "https://bank.test", on_error: {limit: 1}}
          on_error: {}
    given: {pay: [lost, ok], get: [ok, 503, ok]}
    expect: {keys: {pay: ABB}}

  - name: a retry block gives up after its handler, and its error is in doubt
    flow:
      steps:
        - retry: {fail_on_error: true, on_process: [{id: pay, http: {method: POST, url: "https://bank.test"}}], on_exception: [{id: note, log: x}]}
    given: {pay: lost}
    expect: {status: FAILED, path: [pay, note], error: {kind: exhausted, inDoubt: true}}

  - name: the timeout of a retry block leaves the write that it cut in doubt
    flow:
      steps:
        - retry: {timeout: 1s, fail_on_error: true, on_process: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}
          on_error: {}
    given: {pay: timeout}
    expect: {status: FAILED, runs: {pay: 1}, error: {kind: timeout, inDoubt: true}}

  - name: a jump back raises the error anew without sending, even with other headers
    flow:
      steps:
        - {id: login, append: {tokens: t}}
        - id: pay
          http: {method: POST, url: "https://bank.test", headers: {x-token: "{{ vars.tokens.length }}"}}
          on_error: {mode: total, each: {goto: login}}
    given: {pay: [504, ok]}
    expect: {status: FAILED, runs: {pay: 3}, calls: [pay], exceptions: 3, error: {code: 504, inDoubt: true, attempt: 3}}

  - name: a write with other content or for another item is not the same
    flow:
      steps:
        - while: {when: index < 2, steps: [{id: content, http: {method: POST, url: "https://bank.test", body: "{{ index }}"}, on_error: {at_limit: next}}]}
        - for_each: {items: [a, a], steps: [{id: twin, http: {method: POST, url: "https://bank.test"}, on_error: {at_limit: next}}]}
    given: {content: lost, twin: lost}
    expect: {writes: {content: 2, twin: 2}}

  - name: an item in doubt is known again at another place in a new list
    flow:
      vars: {lists: [[a, b], [b]]}
      steps:
        - while:
            when: index < 2
            steps:
              - for_each:
                  items: "{{ vars.lists[index] }}"
                  steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {at_limit: next}}]
    given: {pay: [ok, lost, ok]}
    expect: {runs: {pay: 3}, calls: [pay, pay]}

  - name: verify true passes the step after 5 seconds, with its last message and no exception
    input: {ref: R9}
    flow:
      limits: {exceptions: 1}
      steps:
        - id: pay
          http: {method: POST, url: "https://bank.test"}
          verify: {steps: [{id: look, http: "https://bank.test/{{ message.ref }}"}], found: message.body.paid}
          save: receipt
    given: {pay: lost, look: {body: {paid: true}}}
    expect:
      sent: {look: [{url: "https://bank.test/R9"}]}
      times: {look: [5s]}
      vars: {receipt: {body: {paid: true}}, errorStep: null}
      exceptions: 0
      evidence: []
      logs: [got no answer]

  - name: verify false clears the doubt, and the policy goes on
    flow:
      steps:
        - id: pay
          http: {method: POST, url: "https://bank.test"}
          verify: {after: 1s, steps: [{message: false}], found: message}
          on_error: {limit: 2}
    given: {pay: lost}
    expect: {status: FAILED, times: {pay: [0, 6s]}, keys: {pay: AA}, error: {inDoubt: false}}

  - name: an error in verify, a missing value or any other leaves the doubt
    flow:
      steps:
        - for_each:
            items: [error, missing, other]
            keep_going: true
            steps:
              - id: pay
                http: {method: POST, url: "https://bank.test"}
                verify: {steps: [{id: look, http: "https://bank.test"}], found: message.body.paid}
    given: {pay: lost, look: [503, {body: {}}, {body: {paid: 0}}]}
    expect:
      status: PARTIAL
      runs: {pay: 3, look: 3}
      exceptions: 4
      output: {failures: [{error: {step: pay, inDoubt: true}}, {error: {inDoubt: true}}, {error: {inDoubt: true}}]}

  - name: a jump back tries verify again, and sends only on false
    flow:
      steps:
        - id: pay
          http: {method: POST, url: "https://bank.test"}
          verify: {steps: [{id: look, http: "https://bank.test"}], found: message.body}
          on_error: {mode: total, each: {goto: again}}
      detours: {again: {steps: [], then: retry}}
    given: {pay: [lost, ok], look: [503, 503, {body: false}]}
    expect: {calls: [pay, look, look, look, pay], keys: {pay: AA}}

  - name: a writing block is in doubt only on an error after its write
    flow:
      steps:
        - block: [{id: form, http: "https://bank.test"}, {id: send, http: {method: POST, url: "https://bank.test"}}, {id: receipt, http: "https://bank.test"}]
          effect: write
          on_error: {limit: 9}
    given: {form: [503, ok], send: [503, ok], receipt: 503}
    expect: {status: FAILED, calls: [form, form, send, form, send, receipt], error: {step: receipt, inDoubt: true}}

  - name: verify settles a writing block, and the error raised in it stays counted
    flow:
      steps:
        - block: [{id: send, http: {method: POST, url: "https://bank.test"}}, {id: receipt, http: "https://bank.test"}]
          effect: write
          verify: {steps: [{id: look, http: "https://bank.test"}], found: message.body}
          on_error: {}
    given: {send: [lost, ok], receipt: 503, look: [{body: false}, {body: true}]}
    expect: {calls: [send, look, send, receipt, look], exceptions: 2, keys: {send: AA}}

  - name: a writing block that an outer timeout cuts after its write is in doubt
    flow:
      steps:
        - retry:
            timeout: 1s
            fail_on_error: true
            on_process: [{block: [{id: send, http: {method: POST, url: "https://bank.test"}}, {wait: 1m}], effect: write}]
          on_error: {}
    expect: {status: FAILED, runs: {send: 1}, error: {inDoubt: true}}

  - name: a goto into a writing block in doubt does not send either
    flow:
      steps:
        - block: [{log: x}, {id: send, http: {method: POST, url: "https://bank.test"}}, {throw: no receipt}]
          effect: write
          on_error: {mode: total, each: {goto: send}}
    expect: {status: FAILED, calls: [send], error: {inDoubt: true}}

  - name: and goes on to its target once verify says that nothing happened
    flow:
      steps:
        - block: [{id: first, log: x}, {id: send, http: {method: POST, url: "https://bank.test"}}]
          effect: write
          verify: {steps: [{id: look, http: "https://bank.test"}], found: message.body}
          on_error: {mode: total, each: {goto: send}}
    given: {send: [lost, ok], look: [503, {body: false}]}
    expect: {path: [first, send, look, look, send], keys: {send: AA}}

  - name: a script cannot terminate from verify
    flow:
      steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, verify: {steps: [{script: "terminate();"}], found: true}}]
    given: {pay: lost}
    expect: {status: FAILED, reason: error, error: {step: pay, inDoubt: true}}

  - name: a verdict says nothing about a write in verify itself
    flow:
      steps:
        - id: pay
          http: {method: POST, url: "https://bank.test"}
          verify: {steps: [{id: ask, http: {method: POST, url: "https://bank.test/ask"}, on_error: {at_limit: next}}], found: false}
    given: {pay: [lost, lost, ok], ask: lost}
    expect: {calls: [pay, ask, pay, pay]}

  - name: the write of a detour is not that of the block around its origin
    flow:
      steps:
        - block:
            - {id: form, http: "https://bank.test", on_error: {mode: total, limit: 2, each: {goto: renew}}}
            - {id: send, http: {method: POST, url: "https://bank.test"}}
          effect: write
          on_error: {}
      detours: {renew: {steps: [{id: login, http: {method: POST, url: "https://bank.test/login"}}], then: retry}}
    given: {form: [401, 503, ok]}
    expect: {calls: [form, login, form, form, send]}

  - name: the write of a detour is the same from any origin
    flows: {part.yaml: {steps: []}}
    flow:
      steps: [{log: x, then: {goto: tell}}, {call: part.yaml, then: {goto: tell}}]
      detours: {tell: {steps: [{id: post, http: {method: POST, url: "https://bank.test"}, on_error: {at_limit: next}}], then: next}}
    given: {post: lost}
    expect: {runs: {post: 2}, calls: [post]}
