- flow: |
    steps:
      - {log: one, then: finish}
      - {id: two, log: second}
      - block: [{log: third}]
  says: "`two` and the step after it can never run"
  at: "log: second"
  silent_after:
    - ["log: one", "log: one, if: input.quick"]
    - ["log: one", "log: one, on_error: {at_limit: {goto: two}}"]
    - ["log: one", "script: goto('two')"]
    - ["log: one", "script: goto(input.where)"]
    - ["id: two", "id: two, allow: [unreachable_step]"]
- flow: |
    steps:
      - block: [{throw: broken}]
      - log: after
  says: can never run
  at: "log: after"
  silent_after:
    - ["throw: broken", "assert: input.fine"]
    - ["}]", "}]\n    on_error: {at_limit: next}"]
- flow: |
    steps:
      - decision:
          - {steps: [{log: always}]}
          - {when: input.b, steps: [{log: hidden}]}
  says: one without `when` hides those below it
  at: "log: hidden"
  silent_after:
    - ["{steps:", "{when: input.a, steps:"]
- flow: |
    steps:
      - {log: one, then: {goto: aside}}
      - log: two
    detours:
      aside: {steps: [{log: aside}], then: terminate}
  says: can never run
  at: "log: two"
  silent_after:
    - [terminate, next]
- flow: |
    steps:
      - decision: [{steps: [{throw: broken}], then: {goto: last}}]
        then: finish
      - {id: last, log: last}
  says: can never run
  at: "log: last"
  silent_after:
    - ["then: finish", "then: finish\n    on_error: {at_limit: next}"]
