- flow: |
    steps:
      - retry: {max_attempts: 5, interval: 10s, on_process: [{http: "http://x/a"}]}
  says: "the timeout of 30s: the waits alone take 40s"
  at: retry
  silent_after:
    - ["max_attempts: 5", "max_attempts: 3"]
    - ["10s", "10s, timeout: 1m"]
    - ["10s", "10s, timeout: 0"]
    - ["10s", "10s, backoff: {factor: 1, jitter: true}"]
    - ["- retry", "- allow: [attempts_cannot_fit]\n    retry"]
- flow: |
    steps:
      - retry:
          timeout: 1h
          max_attempts: 18446744073709551615
          interval: 1s
          backoff: {factor: 2}
          on_process: [{http: "http://x/a"}]
  says: the timeout of 1h
  at: "timeout: 1h"
  silent_after:
    - ["18446744073709551615", "12"]
- flow: |
    steps:
      - retry:
          on_process: [{wait: 5s}, {http: "http://x/a"}]
          on_exception: [{wait: 8s}]
  says: take 31s
  at: retry
  silent_after:
    - [8s, 7s]
    - ["wait: 8s", "wait: 8s, if: error.code == 429"]
