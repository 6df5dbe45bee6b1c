- flow: |
    vars: {totals: {}}
    steps:
      - for_each:
          items: [1, 2]
          concurrency: 2
          steps:
            - script: "bm.done('counted', { totals: { a: (vars.totals.a ?? 0) + message } })"
            - log: "{totals.a}"
      - log: "{totals}"
  says: it is read here, after the loop
  at: script
  silent_after:
    - ["concurrency: 2", "collect: true"]
    - ['"{totals}"', done]
    - ['- log: "{totals}"', "- set: {totals: 1}\n  - log: '{totals}'"]
    - ['- log: "{totals}"', "- {log: '{totals}', allow: [discarded_variable]}"]
- flow: |
    steps:
      - for_each: {items: [1, 2], concurrency: 2, steps: [set: {last: "{item}"}]}
      - message: "{{ vars.last }}"
  says: this value of `last` is discarded
  at: set
  silent_after:
    - ["set:", "append:"]
