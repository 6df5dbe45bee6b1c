- flow: |
    steps:
      - {script: "return 1"}
    detours:
      give_up: {steps: [{log: sorry}], then: terminate}
  says: nothing that can run jumps to the detour `give_up`
  at: give_up
  silent_after:
    - ['1"', '1", on_error: {at_limit: {goto: give_up}}']
    - ["detours:", "defaults: {on_error: {at_limit: {goto: give_up}}}\ndetours:"]
    - ["return 1", "goto('give_up')"]
    - ["return 1", "goto('give_' + input.how)"]
    - ["log: sorry", "log: sorry, allow: [unreachable_detour]"]
