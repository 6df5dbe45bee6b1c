steps:
  - for_each:
      items: "{{ input.items }}"
      keep_going: true
      max_failed_in_a_row: 0
      steps:
        - throw: "Item {item} is refused"
  - message: { failed: "{{ message.failed }}" }
