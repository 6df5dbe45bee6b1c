sensitive: [tax_id]
steps:
  - for_each:
      rows: customers.csv
      steps:
        - script: |
            if (!message.tax_id.startsWith('TX')) throw new Error('the script did not get the real value');
            return { note: message.name + ' is ' + message.tax_id };
  - message: { total: "{{ message.total }}", failed: "{{ message.failed }}" }
