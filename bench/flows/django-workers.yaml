triggers: {webhook: {public: true}}
steps:
  - for_each:
      items: "{{ Array.from({length: input.rounds}, (_, n) => n) }}"
      concurrency: 3
      collect: true
      steps:
        - call:
            flow: parts/enter-order.yaml
            input: {id: "{{ input.id }}", password: "{{ input.password }}", index: "{item}"}
  - message: {confirmations: "{{ message.results }}"}
