triggers: {webhook: {public: true}}
steps:
  - for_each:
      items: "{{ input.items }}"
      concurrency: 10
      steps:
        - http: {method: POST, url: "http://127.0.0.1:18090/write/{item}", body: {id: "{item}"}}
