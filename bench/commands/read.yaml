steps:
  - read: "{{ input.path }}"
  - script: "return { rows: message.rows.length, last: message.rows.at(-1).name };"
