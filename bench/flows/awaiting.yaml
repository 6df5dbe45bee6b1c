triggers: {webhook: {public: true, reply: accepted}}
steps:
  - wait: {signal: go}
  - http: {method: POST, url: "http://127.0.0.1:18090/write/{{ input.id }}", body: "{{ message.value }}"}
