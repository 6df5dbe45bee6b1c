- flow: |
    vars: {invoice: {id: 1}}
    steps:
      - script: |
          bm.done('read', { '{total}': [1, 2].length, "count": f(`a, ${b}`) })
      - log: "{total} {count} {errorStep} /{invoce.id}"
  says: did you mean `invoice`?
  at: "{invoce.id}"
  silent_after:
    - ["{invoce.id}", "{invoice.id}"]
    - ["- log", "- save: invoce\n    log"]
    - ["- log", "- for_each: {items: [], as: invoce, steps: []}\n  - log"]
    - ["- log", "- append: {invoce: 1}\n  - log"]
    - ['"count"', "invoce, count"]
    - ['"count"', "[name]"]
    - ['"count"', "...more, count"]
    - ["bm.done", "const {done} = bm; done"]
    - ["- log", "- allow: [unset_variable]\n    log"]
- flow: |
    steps:
      - message:
          text: '<p>Hello, {name}</p>'
  says: "`check` cannot see a `--var`"
  at: "{name}"
  silent_after:
    - ["Hello, {name}", "<code>{name}</code>"]
    - ["<p>Hello, {name}</p>", "p {color: red} a {name}"]
    - ["<p>Hello, {name}</p>", '{"pattern": "{name}"}']
    - ["<p>Hello, {name}</p>", "{ user {name} }"]
    - ["<p>Hello, {name}</p>", "query {name}"]
    - ["text: '<p>Hello, {name}</p>'", "query: '{name}'"]
    - ["{name}", "${name} \\p{L}"]
- flow: |
    steps:
      - log: "{message.id}"
  says: "write `{{ message }}` with double ones"
  at: "{message.id}"
  silent_after:
    - ["{message.id}", "{{ message.id }}"]
- flow: |
    secrets: [TOKEN]
    steps:
      - http: {url: "https://a.test", auth: {bearer: "{TOKEN}"}}
  says: "`{{ secrets.TOKEN }}`"
  at: "{TOKEN}"
  silent_after:
    - ["{TOKEN}", "{{ secrets.TOKEN }}"]
- flow: |
    steps:
      - {message: 1, save: approval}
      - log: "{{ approval.value ?? index }}"
  says: write `vars.approval`
  at: '"{{ approval.value ?? index }}"'
  silent_after:
    - ["{{ approval", "{{ vars.approval"]
    - ["{{ approval", "{{ message.approval"]
    - ["- log", "- allow: [unset_variable]\n    log"]
