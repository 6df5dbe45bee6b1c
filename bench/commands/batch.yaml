steps:
  - for_each:
      rows: customers.csv
      steps:
        - script: |
            if (Number(message.id) !== index) throw new Error('wrong row');
            return { id: message.id, due: Number(message.amount) * 1.1 };
  - message: { total: "{{ message.total }}", failed: "{{ message.failed }}" }
