triggers: {webhook: {public: true, reply: accepted}}
steps:
  - http: {method: POST, url: "http://127.0.0.1:18090/slow/{{ input.id }}"}
