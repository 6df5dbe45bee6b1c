- flow: |
    vars: {status: sent}
    steps:
      - sql: {url: "sqlite:a.db", query: "select * from t where s = '{status}'"}
  says: "`{status}` is not expanded in `query`"
  at: "sql:"
  silent_after:
    - ["'{status}'\"", "$1\", params: ['{status}']"]
    - ["'{status}'", "'{status}'::text[]"]
    - ["s = ", "data #>> "]
    - ["'{status}'", "'{urgent}'"]
    - ["- sql", "- allow: [placeholder_in_query]\n    sql"]
- flow: |
    vars: {client: {name: Ana}}
    steps:
      - for_each: {rows: {sql: {url: "sqlite:a.db", query: "select * from t where s like '%{client.name}%'"}}, steps: []}
  says: "`params`"
  at: "for_each:"
  silent_after:
    - ["client.name", "example.com"]
