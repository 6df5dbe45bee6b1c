steps:
  - write: { path: "{{ input.path }}", rows: "{{ input.rows }}" }
  - message: { success: "{{ message.success }}" }
