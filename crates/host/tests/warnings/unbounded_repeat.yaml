- flow: |
    limits: {actions: 0}
    steps:
      - {id: fetch, http: "http://x/a", timeout: 5s, on_error: {limit: 0}}
  says: nothing bounds the repeats of `fetch`
  at: "limit: 0"
  silent_after:
    - ["limit: 0", "limit: 50"]
    - ["limit: 0", "limit: 0, fatal_if: error.attempt > 9"]
    - ["limit: 0", "limit: 0, mode: total, each: next"]
    - ["actions: 0", "actions: 100"]
    - ["actions: 0", "exceptions: 100"]
    - ["actions: 0", "timeout: 1h"]
    - ["id: fetch", "id: fetch, allow: [unbounded_repeat]"]
- flow: |
    steps:
      - {http: "http://x/a", on_error: {limit: 0, mode: total, each: {goto: login}}}
    detours:
      login: {steps: [{http: "http://x/login"}], then: retry}
  says: nothing bounds
  at: "limit: 0"
  silent_after:
    - ["then: retry", "then: next"]
    - ["steps: [", "steps: [{assert: error.attempt < 5}, "]
- flow: |
    steps:
      - {call: called/forever.yaml}
  says: forever.yaml
  at: "limit: 0"
  silent_after:
    - ["{call", "{timeout: 1h, call"]
