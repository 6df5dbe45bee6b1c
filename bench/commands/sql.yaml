steps:
  - for_each:
      rows: { sql: { url: "sqlite:customers.db", query: select * from customers order by id } }
      steps:
        - script: |
            if (message.id !== index) throw new Error('wrong row');
            return { id: message.id, due: message.amount * 1.1 };
  - message: { total: "{{ message.total }}", failed: "{{ message.failed }}" }
