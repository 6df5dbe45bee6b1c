triggers: {webhook: {public: true}}
steps:
  - for_each:
      items: "{{ Array.from({ length: input.count }, (_, id) => ({ id })) }}"
      key: "{item.id}"
      keep_going: true
      max_failed_in_a_row: 0
      steps:
        - throw: "Item {item.id} is refused"
  - message: {run: "{{ run.id }}"}
