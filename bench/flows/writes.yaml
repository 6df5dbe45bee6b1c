triggers: {webhook: {public: true}}
steps:
  - http: {method: POST, url: "http://127.0.0.1:18090/write/{{ input.id }}", body: "{{ input }}"}
  - http: {method: POST, url: "http://127.0.0.1:18090/write/{{ input.id }}", body: "{{ input }}"}
  - http: {method: POST, url: "http://127.0.0.1:18090/write/{{ input.id }}", body: "{{ input }}"}
  - message: "{{ message.body }}"
