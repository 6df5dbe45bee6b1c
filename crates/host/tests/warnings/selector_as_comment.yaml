- flow: |
    steps:
      - browser: {open: "http://localhost/"}
      - browser:
          fill:
            "#name": Ana
            #cpf: "123"
      #note: this is no field
  says: 'write `"#cpf"`'
  at: "#cpf"
  silent_after:
    - ["#cpf", '"#cpf"']
    - ["#cpf", "# cpf"]
    - ["- browser:\n", "- allow: [selector_as_comment]\n    browser:\n"]
