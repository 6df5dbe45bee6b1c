steps:
  - for_each:
      rows: customers.csv
      steps:
        - script: "return { id: message.id };"
  - set: { total: "{{ message.total }}" }
  - throw: stop here
  - message: { total: "{total}" }
