steps:
  - {http: "http://x/a", on_error: {limit: 0}}
