given: {"*": ok}
tests:
  - name: a read has no key
    flow: {steps: [{id: search, http: {method: POST, url: "https://bank.test"}, effect: read}]}
    expect: {keys: {search: "-"}}

  - name: a policy repeats the key, and equal items have their own
    flow: {steps: [{for_each: {items: [a, a], steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}}]}
    given: {pay: [503, ok, 503, ok]}
    expect: {keys: {pay: AABB}}

  - name: other content has another key
    flow: {steps: [{retry: {on_process: [{id: pay, http: {method: POST, url: "https://bank.test", body: "{{ attempt % 2 }}"}}]}}]}
    given: {pay: 503}
    expect: {keys: {pay: ABA}}

  - name: a jump back keeps the key until the write has passed
    flow:
      steps:
        - {id: start, append: {rounds: x}}
        - {id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {mode: total, each: next}}
        - decision: [{when: vars.rounds.length < 3, then: {goto: start}}]
    given: {pay: [503, ok]}
    expect: {keys: {pay: AAB}}

  - name: each lap of a while is a new write, also after a failed one
    flow:
      steps: [{while: {when: index < 3, steps: [{id: pay, http: {method: POST, url: "https://bank.test"}, on_error: {mode: total, each: next}}]}}]
    given: {pay: [503, ok]}
    expect: {keys: {pay: ABC}}

  - name: the repeat of a container gives the same keys again, through loops and calls
    flows: {part.yaml: {steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}}
    flow:
      steps:
        - block:
            - while: {when: index < 2, steps: [{for_each: {items: [a], steps: [{call: part.yaml}, {call: part.yaml}]}}]}
            - {id: check, http: "https://bank.test"}
          on_error: {}
    given: {check: [503, ok]}
    expect: {keys: {part/pay: ABCDABCD}}

  - name: a recovery route that comes back to a batch keeps the key of the failed item
    flow:
      steps:
        - {id: login, log: x}
        - for_each:
            items: [a, b]
            steps:
              - {id: pay, http: {method: POST, url: "https://bank.test"}, then: next_item, on_error: {mode: total, each: {goto: leave}}}
              - {id: leave, log: x, then: {goto: login}}
    given: {pay: [ok, 401, ok]}
    expect: {keys: {pay: ABB}}

  - name: a batch that runs again after it has passed makes new writes
    flow:
      steps:
        - {id: all, for_each: {items: [a], steps: [{id: pay, http: {method: POST, url: "https://bank.test"}}]}}
        - {append: {rounds: x}}
        - decision: [{when: vars.rounds.length < 2, then: {goto: all}}]
    expect: {keys: {pay: AB}}

  - name: so does a block that a detour runs again after it has passed
    flow:
      steps: [{block: [{id: pay, http: {method: POST, url: "https://bank.test"}}], then: {goto: again}}]
      detours: {again: {steps: [{append: {rounds: x}}, {if: vars.rounds.length == 2, log: x, then: finish}], then: retry}}
    expect: {keys: {pay: AB}}

  - name: each run of on_exception or of a detour has a new key
    flow:
      steps:
        - retry: {on_process: [{throw: nope}], on_exception: [{id: tell, http: {method: POST, url: "https://bank.test"}}]}
        - {throw: nope, on_error: {mode: total, each: {goto: mend}, at_limit: next}}
      detours: {mend: {steps: [{id: login, http: {method: POST, url: "https://bank.test"}}], then: retry}}
    expect: {keys: {tell: ABC, login: AB}}
