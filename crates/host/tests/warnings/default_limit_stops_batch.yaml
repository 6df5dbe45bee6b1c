- flow: |
    steps:
      - for_each:
          items: "{{ input.rows }}"
          steps:
            - {http: "http://x/{item}", on_error: {mode: total, each: {goto: note}}}
    detours:
      note: {steps: [{append: {failures: "{item}"}}], then: next_item}
  says: stops the batch at the third
  at: "{goto: note}"
  silent_after:
    - ["mode: total", "mode: total, limit: 0"]
    - ["mode: total", "mode: total, limit: 3"]
    - ["mode: total", "mode: total, at_limit: {goto: note}"]
    - ["mode: total", "mode: total, reset_on_success: true"]
    - ["then: next_item", "then: retry"]
    - ["items:", "keep_going: true\n      items:"]
    - ['"{{ input.rows }}"', "[a, b]"]
    - ["{http", "{allow: [default_limit_stops_batch], http"]
- flow: |
    steps:
      - for_each:
          items: [a, b, c, d]
          steps:
            - {id: open, log: opening}
            - {http: "http://x/{item}", then: next_item, on_error: {mode: total, at_limit: terminate, each: {goto: note}}}
            - {id: note, log: bad, allow: [unreachable_step]}
  says: stops the batch at the third
  at: "{goto: note}"
  silent_after:
    - ["{goto: note}", "{goto: open}"]
    - [terminate, next_item]
