# With so short a timeout, the run stays in its node's memory.
triggers: {webhook: {public: true, reply: accepted}}
steps:
  - {wait: {signal: go}, timeout: 1900ms}
  - http: {method: POST, url: "http://127.0.0.1:18090/write/{{ input.id }}", body: "{{ message.value }}"}
