- flow: |
    steps:
      - {id: fetch, http: "http://x/a", on_error: {at_limit: {goto: fix}}, then: finish}
      - {id: fix, log: fixing}
      - {id: back, wait: 1s, then: {goto: fetch}}
  says: "while `fetch` keeps failing, this cycle has no exit: `fetch` → `fix` → `back` → `fetch`"
  at: "{goto: fix}"
  silent_after:
    - ["{goto: fetch}", terminate]
    - ["wait: 1s", "wait: 1s, if: message.again"]
    - ["log: fixing", "assert: message.again"]
    - ["log: fixing", "decision: [{when: message.enough, then: terminate}]"]
    - ["log: fixing", "script: 'if (message.enough) terminate()'"]
    - ["log: fixing", "script: 'if (message.enough) throw new Error()'"]
    - ["{at_limit:", "{mode: total, each: terminate, at_limit:"]
    - ["{at_limit:", "{mode: total, each:"]
    - ['http: "http://x/a"', "assert: message.ready"]
    - ["id: fetch", "id: fetch, allow: [endless_cycle]"]
    - ["id: back", "id: back, allow: [endless_cycle]"]
- flow: |
    steps:
      - block:
          - {id: fetch, http: "http://x/a", on_error: {at_limit: {goto: note}}}
    detours:
      note: {steps: [{log: noted, if: message.code}], then: {goto: login}}
      login: {steps: [{http: "http://x/login"}], then: retry}
  says: "`fetch` → `note` → `fetch`"
  at: "{goto: note}"
  silent_after:
    - ["then: retry", "then: next"]
    - ["if: message.code", "if: message.code, then: terminate"]
    - ["- block:", "- timeout: 1m\n    block:"]
- flow: |
    steps:
      - {id: login, http: "http://x/login"}
      - id: batch
        for_each:
          items: "{{ input.rows }}"
          steps: [{id: send, http: "http://x/{item}", on_error: {at_limit: {goto: login}}}]
  says: "`send` → `login` → `batch` → `send`"
  at: "{goto: login}"
  silent_after:
    - ["{goto: login}", next_item]
    - ["id: send", "id: send, if: vars.item"]
- flow: |
    steps:
      - {id: page, http: "http://x/next"}
      - {id: keep, append: {pages: 1}, on_error: {at_limit: next}, then: {goto: page}}
  says: "this cycle has no exit: `page` → `keep` → `page`"
  at: "{goto: page}"
  silent_after:
    - ["id: keep", "id: keep, if: message.body.more"]
    - ["id: page", "id: page, on_error: {at_limit: terminate}"]
    - ['"http://x/next"', '{url: "http://x/next", fail_if: response.body.last}']
    - ["append: {pages: 1}", "for_each: {items: '{{ message.body }}', steps: [{log: found, then: finish}]}"]
- flow: |
    steps:
      - {id: spin, while: {when: true, max: 0, steps: [{wait: 1s}]}}
  says: "`spin` → `spin`"
  at: while
  silent_after:
    - ["max: 0", "max: 9"]
    - ["when: true", "when: message.more"]
    - ["wait: 1s", "wait: 1s, if: message.done, then: break"]
    - ["id: spin", "id: spin, timeout: 1h"]
