- flow: |
    vars: {name: Ana}
    steps:
      - block:
          - set: {copy: {name}}
  says: in quotes
  at: "{name}"
  silent_after:
    - ["{name}", '"{name}"']
    - ["- set", "- allow: [unquoted_placeholder]\n        set"]
