- flow: |
    steps:
      - retry:
          on_process:
            - log: trying
            - {id: fetch, http: "http://x/{{ message.id }}"}
          on_exception: [{log: failed}]
  says: "`fetch` reads `message.id`, but after an error the next attempt's message is the error"
  at: http
  silent_after:
    - ["on_process:", "same_input: true\n      on_process:"]
    - ["on_process:", "max_attempts: 1\n      on_process:"]
    - [message.id, input.id]
    - [message.id, "message.id ?? 1"]
    - [message.id, message.code]
    - ["log: trying", "message: {id: 1}"]
    - ["log: failed", "message: {id: 1}"]
    - ["id: fetch", "id: fetch, if: attempt == 1"]
    - ["id: fetch", "id: fetch, allow: [retry_reads_error]"]
- flow: |
    steps:
      - retry:
          on_process: [{http: {method: PUT, url: "http://x/a", body: "{{ message }}"}}]
          on_exception: [{id: token, http: "http://x/token"}]
  says: the output of `token`
  at: http
  silent_after:
    - ["{{ message }}", "{{ message.body.token }}"]
- flow: |
    steps:
      - retry:
          on_process:
            - script: "return { id: message.order.id };"
            - http: "http://x/{{ message.id }}"
  says: reads `message.order`
  at: script
  silent_after:
    - ["return", "if (!message.success) return input; return"]
    - ["return", "if (message.order) return"]
