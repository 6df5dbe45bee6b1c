steps:
  - log: "Hello, {customer}"
