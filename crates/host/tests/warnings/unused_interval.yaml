- flow: |
    steps:
      - {http: "http://x/a", on_error: {mode: total, each: next, interval: 2s}}
  says: a jump never waits
  at: "interval: 2s"
  silent_after:
    - [", interval: 2s", ""]
    - [2s, "0"]
    - ["mode: total, each: next", "at_limit: next"]
    - ["{http", "{allow: [unused_interval], http"]
- flow: |
    defaults: {on_error: {limit: 1, backoff: {factor: 2}}}
    steps: [{http: "http://x/a"}, {http: "http://x/b"}]
  says: the first error reaches the limit
  at: backoff
  silent_after:
    - ["limit: 1", "limit: 2"]
- flow: |
    steps:
      - retry: {max_attempts: 1, interval: 1s, on_process: [{http: "http://x/a"}]}
  says: there is no second attempt
  at: interval
  silent_after:
    - ["max_attempts: 1", "max_attempts: 2"]
- flow: |
    steps:
      - retry: {backoff: {factor: 2}, on_process: [{http: "http://x/a"}]}
  says: the interval that it multiplies is 0
  at: backoff
  silent_after:
    - ["backoff:", "interval: 1s, backoff:"]
