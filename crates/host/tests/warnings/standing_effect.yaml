- flow: |
    steps:
      - saga:
          - {http: {method: POST, url: "http://x/a"}, compensate: [{http: {method: POST, url: "http://x/undo"}}]}
          - {id: charge, http: {method: POST, url: "http://x/b"}}
          - {http: {method: POST, url: "http://x/c"}}
  says: nothing undoes this write
  at: http
  silent_after:
    - ["id: charge", "compensate: [{log: undone}]"]
    - ["id: charge", "effect: read"]
    - ['{http: {method: POST, url: "http://x/c"}}', "{log: done}"]
    - ["id: charge", "allow: [standing_effect]"]
