vars: { accepts: false }
steps:
  - for_each:
      rows: customers.csv
      key: "{item.id}"
      keep_going: true
      max_failed_in_a_row: 0
      steps:
        - assert: { that: vars.accepts, error: "Customer {item.id} is refused" }
  - message: { failed: "{{ message.failed }}" }
