sftp:
  server: { host: 127.0.0.1, port: 18087, user: "{{ input.user }}", key: user_key }
steps:
  - file: { copy: "{{ input.from }}", to: "{{ input.to }}" }
    timeout: 10m
  - message: "{{ message.size }}"
