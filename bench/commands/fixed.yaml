steps:
  - for_each:
      rows:
        path: customers.txt
        width: 240
        columns: { id: { at: 1-9, decimals: 0 }, name: 10-49, tax_id: 50-60, amount: { at: 61-75, decimals: 2 } }
      steps:
        - script: |
            if (message.id !== index) throw new Error('wrong row');
            return { id: message.id, due: message.amount * 1.1 };
  - message: { total: "{{ message.total }}", failed: "{{ message.failed }}" }
