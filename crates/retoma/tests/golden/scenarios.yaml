# The runs in each golden store. While a store is recorded, the first segment of a path selects the reply: `/422/…`,
# `/503/…`, `/drop/…` or `/hang/…`. Any other path, and every path during a resume, answers 200 with `{"found": false}`.
#
# `stop` is `end` (the default), `waiting` (killed while it waits) or a number (killed with that many requests hanging).
# `interrupted_resume` is a resume that is killed at its second request. `resumes` holds the flags of each later resume.
sleeping:
  stop: waiting
  flow:
    steps:
      - http: {method: POST, url: "{erp}/ok/before"}
      - wait: 2s
      - http: {method: POST, url: "{erp}/ok/after"}
waiting_to_repeat:
  stop: waiting
  flow: {steps: [{http: {method: POST, url: "{erp}/503/pay", body: {n: 1}}, on_error: {interval: 2s}}]}
read_in_flight:
  stop: 1
  flow: {steps: [{http: "{erp}/hang/read", save: reply}, {http: {method: POST, url: "{erp}/ok/pay", body: "{reply.body}"}}]}
idempotent_write_in_flight:
  stop: 1
  flow: {steps: [{http: {method: POST, url: "{erp}/hang/pay"}, effect: idempotent}]}
write_in_flight:
  stop: 1
  resumes: [[], [--repeat]]
  flow: {steps: [{http: {method: POST, url: "{erp}/hang/pay"}}, {http: "{erp}/ok/after"}]}
write_in_flight_skipped:
  stop: 1
  resumes: [[--skip]]
  flow: {steps: [{http: {method: POST, url: "{erp}/hang/pay"}}, {http: "{erp}/ok/after"}]}
waiting_to_verify:
  stop: waiting
  flow:
    steps:
      - http: {method: POST, url: "{erp}/drop/pay"}
        verify: {after: 2s, steps: [{http: "{erp}/ok/lookup"}], found: message.body.found}
        on_error: {interval: 0}
verifying:
  stop: 1
  flow:
    steps:
      - http: {method: POST, url: "{erp}/drop/pay"}
        verify: {after: 0, steps: [{http: "{erp}/hang/lookup"}], found: "!message.body.found"}
      - http: "{erp}/ok/after"
in_detour:
  stop: 1
  flow:
    steps: [{http: {method: POST, url: "{erp}/503/pay"}, on_error: {mode: total, each: {goto: log_in}}}]
    detours:
      log_in: {steps: [{http: {method: POST, url: "{erp}/hang/login"}, effect: idempotent}], then: retry}
in_detour_with_doubt:
  stop: 1
  resumes: [[], [--repeat]]
  flow:
    steps: [{http: {method: POST, url: "{erp}/drop/pay"}, on_error: {mode: total, each: {goto: log_in}}}]
    detours: {log_in: {steps: [{http: "{erp}/hang/login"}], then: retry}}
on_recovery_route:
  stop: 1
  flow:
    steps:
      - {id: start, if: error, http: "{erp}/hang/login"}
      - for_each:
          items: [ok, "503", ok]
          steps: [{http: {method: POST, url: "{erp}/{item}/pay/{{ index }}"}, on_error: {mode: total, each: {goto: start}}}]
in_finally:
  stop: 1
  resumes: [[], []]
  flow:
    steps:
      - block: [{http: {method: POST, url: "{erp}/422/pay"}}]
        finally: [{http: {method: DELETE, url: "{erp}/hang/lock"}}]
in_retry_handler:
  stop: 1
  flow:
    steps:
      - retry:
          timeout: 0
          on_process: [{http: {method: POST, url: "{erp}/ok/first"}}, {http: {method: POST, url: "{erp}/503/second"}}]
          on_exception: [{http: "{erp}/hang/report"}]
between_attempts:
  stop: waiting
  flow: {steps: [{retry: {timeout: 0, interval: 2s, on_process: [{http: {method: POST, url: "{erp}/503/pay"}}]}}]}
in_write_block:
  stop: 1
  flow:
    steps:
      - effect: write
        block: [{http: {method: POST, url: "{erp}/ok/submit"}}, {http: "{erp}/hang/receipt"}]
write_block_in_doubt:
  resumes: [[], [--repeat]]
  flow:
    steps:
      - effect: write
        block: [{http: {method: POST, url: "{erp}/ok/submit"}}, {http: "{erp}/422/receipt"}]
in_while_and_call:
  stop: 1
  flow:
    steps: [{while: {when: index < 3, steps: [{call: {flow: part.yaml, input: {url: "{erp}/{{ index == 1 ? 'hang' : 'ok' }}"}}}]}}]
failed_in_call:
  flow: {steps: [{call: {flow: part.yaml, input: {url: "{erp}/422"}}}, {http: "{erp}/ok/after"}]}
in_table:
  stop: 1
  resumes: [[], [--repeat]]
  flow:
    steps:
      - for_each:
          rows: /proc/self/cwd/rows.csv
          keep_going: true
          collect: true
          steps: [{http: {method: POST, url: "{erp}/{item.reply}/pay", body: "{item}"}}, {message: "{item.id}"}]
in_concurrent_batch:
  stop: 2
  resumes: [[], [--repeat, --all]]
  flow:
    steps:
      - for_each:
          items: [ok, hang, "422", hang, ok]
          keep_going: true
          concurrency: 2
          steps: [{http: {method: POST, url: "{erp}/{item}/pay/{{ index }}"}}]
failed_concurrent_batch:
  flow:
    steps:
      - for_each:
          items: ["422", "422", ok]
          concurrency: 2
          steps: [{set: {own: "{{ index }}"}}, {http: {method: POST, url: "{erp}/{item}/pay/{own}"}}]
failed_in_doubt:
  resumes: [[], [--repeat]]
  flow: {steps: [{for_each: {items: [ok, drop, ok], steps: [{http: {method: POST, url: "{erp}/{item}/pay/{{ index }}"}}]}}]}
ignored_doubt:
  stop: 1
  flow:
    steps:
      - while:
          when: index < 2
          steps:
            - {http: {method: POST, url: "{erp}/drop/pay"}, on_error: {at_limit: next}}
            - http: "{erp}/hang/after"
terminated_by_flow:
  resumes: [[], [--skip]]
  flow: {steps: [{http: {method: POST, url: "{erp}/ok/pay"}, then: terminate}, {http: "{erp}/ok/after"}]}
partial:
  resumes: [[], [--skip]]
  flow:
    vars: {region: north}
    steps:
      - for_each:
          items: [ok, "422", drop, "422"]
          keep_going: true
          collect: true
          steps:
            - set: {code: "c{{ index }}"}
            - http: {method: POST, url: "{erp}/{item}/pay", body: ["{code}", "{region}"]}
            - append: {done: "{code}"}
            - message: "{code}"
        save: summary
      - set: {region: south}
partial_nested:
  flow:
    steps:
      - for_each:
          items: [x, y]
          as: outer
          steps:
            - for_each: {items: [ok, "422"], keep_going: true, steps: [{http: {method: POST, url: "{erp}/{item}/{outer}"}}]}
retrying_items:
  interrupted_resume: true
  resumes: [[], [--repeat]]
  flow:
    steps:
      - for_each:
          items: [a, b, c]
          keep_going: true
          steps: [{http: {method: POST, url: "{erp}/422/pay/{item}"}}]
retrying_the_only_item:
  interrupted_resume: true
  resumes: [[], [--repeat]]
  flow: {steps: [{for_each: {items: [b], keep_going: true, steps: [{http: {method: POST, url: "{erp}/422/pay/{item}"}}]}}]}
succeeded:
  flow: {steps: [{remember: {key: last, value: 7}}, {http: {method: POST, url: "{erp}/ok/pay"}}]}
