steps:
  - script: "return { n: message.n + 1 };"
