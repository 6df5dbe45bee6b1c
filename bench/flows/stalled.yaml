triggers: {webhook: {public: true, reply: accepted}}
steps:
  - while: {when: true, max: 0, steps: [wait: 1s]}
