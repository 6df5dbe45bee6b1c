steps:
  - for_each:
      items: "{{ input.items }}"
      concurrency: 32
      steps:
        - http: { method: POST, url: "http://127.0.0.1:18090/slow/{item}", body: { id: "{item}" } }
  - message: { total: "{{ message.total }}", failed: "{{ message.failed }}" }
