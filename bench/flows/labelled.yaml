triggers: {webhook: {public: true}}
labels: {run: "{{ run.id }}", branch: Recife}
steps:
  - script: "message.n += 10; return message;"
