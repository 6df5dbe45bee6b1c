- flow: |
    steps:
      - log: starting
      - {http: "http://x/a", on_error: {mode: total, each: reload}}
  says: the flow has no `browser` step
  at: "each: reload"
  silent_after:
    - ["log: starting", 'browser: {open: "http://x/"}']
    - ["{http", "{allow: [page_action_without_page], http"]
