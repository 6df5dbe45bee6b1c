- flow: |
    steps:
      - id: both
        on_error: {limit: 3}
        block:
          - {id: pay, http: {method: POST, url: "http://x/pay"}}
          - {http: "http://x/receipt"}
  says: "`pay` would be sent again after it has passed, when `both` repeats"
  at: "http: {method"
  silent_after:
    - [POST, PUT]
    - [POST, '"{{ input.method }}"']
    - [POST, "POST, headers: {Idempotency-Key: k}"]
    - ["limit: 3", "limit: 1"]
    - ["limit: 3", "mode: total, each: next"]
    - ["id: pay", "id: pay, effect: idempotent"]
    - ["id: pay", "id: pay, if: '!vars.paid'"]
    - ["id: both", "id: both\n    effect: write"]
    - ['{http: "http://x/receipt"}', "{assert: message.body.paid}"]
    - ['receipt"', 'receipt", on_error: {at_limit: next}']
    - ["- {id: pay", "- {log: paid, if: vars.paid, then: finish}\n      - {id: pay"]
    - ["id: pay", "id: pay, allow: [repeated_write]"]
    - ["id: both", "id: both\n    allow: [repeated_write]"]
- flow: |
    steps:
      - retry:
          on_process:
            - for_each: {items: [1, 2], steps: [{mail: {to: a@example.com, subject: "{item}", text: hi}}]}
  says: if this fails for a later item
  at: mail
  silent_after:
    - ["on_process:", "max_attempts: 1\n      on_process:"]
    - ["for_each: {items: [1, 2], steps: [{mail: {to: a@example.com, subject: \"{item}\", text: hi}}]}", "mail: {to: a@example.com, subject: hi, text: hi}"]
- flow: |
    steps:
      - {call: called/order.yaml, on_error: {mode: total, each: {goto: login}}}
    detours:
      login: {steps: [{http: "http://x/login"}], then: retry}
  says: "`order` would be sent again"
  at: "http: {method"
  silent_after:
    - ["then: retry", "then: next"]
