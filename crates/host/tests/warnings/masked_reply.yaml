- flow: |
    triggers: {webhook: {public: true}}
    sensitive: [cpf]
    steps:
      - {message: {cpf: "{{ input.cpf }}"}}
  says: its sensitive values are masked
  at: message
  silent_after:
    - ["public: true", "public: true, reply: accepted"]
    - ['{message: {cpf: "{{ input.cpf }}"}}', '{respond: {body: "{{ input.cpf }}"}}']
    - ['{cpf: "{{ input.cpf }}"}', "{ok: true}"]
    - ["{message:", "{allow: [masked_reply], message:"]
