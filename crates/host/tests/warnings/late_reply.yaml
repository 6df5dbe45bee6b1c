- flow: |
    triggers: {webhook: {public: true}}
    steps:
      - {wait: {signal: paid}}
  says: gets no answer while this step waits
  at: wait
  silent_after:
    - ["public: true", "public: true, reply: accepted"]
    - ["public: true", "public: true, respond: {status: 202}"]
    - ["steps:", "steps:\n  - respond: {status: 202}"]
    - ["{wait:", "{allow: [late_reply], wait:"]
