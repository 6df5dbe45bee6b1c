triggers: {webhook: {public: true}}
steps:
  - script: "return { due: Date.now() + 5000 };"
  - wait: 5s
  - script: "return { late: Date.now() - message.due };"
