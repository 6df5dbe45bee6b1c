# Posts each pending invoice exactly once, 32 at a time, with a client certificate. The table is in schema.sql.
# The API takes POST /invoices, and GET /invoices?id= answers {count}.
vars: { api: "https://api.example.com", tls: { cert: client.pem, ca: ca.pem } }
secrets: [DATABASE_URL]

steps:
  - id: invoices
    for_each:
      rows:
        sql:
          url: "{{ secrets.DATABASE_URL }}"
          query: select id, customer, total from invoices where status = 'pending' order by id
      as: invoice
      key: "{invoice.id}"
      report: "{{ run.dir }}/invoices.csv"
      concurrency: 32
      keep_going: true
      steps:
        - id: post
          http: { method: POST, url: "{api}/invoices", body: "{invoice}", tls: "{tls}" }
          # A lost reply, a 500 or a crash leaves the POST in doubt. It is sent again only if it is not found.
          verify:
            after: 2s
            steps:
              - id: look_up
                http: { url: "{api}/invoices", query: { id: "{invoice.id}" }, tls: "{tls}" }
                on_error: { limit: 5, interval: 1s }
            found: message.body.count > 0
          on_error:
            limit: 8
            interval: 250ms
            backoff: { max: 10s, jitter: true }
            fatal_if: error.permanent
            at_limit: { goto: note_failure }
        - id: mark_sent
          sql:
            url: "{{ secrets.DATABASE_URL }}"
            query: update invoices set status = 'sent', cause = null where id = $1
            params: ["{invoice.id}"]
          effect: idempotent

detours:
  note_failure:
    steps:
      # Neither status is `pending`, so the next run leaves the row to a person or to `retoma resume`.
      - id: mark_failed
        sql:
          url: "{{ secrets.DATABASE_URL }}"
          query: update invoices set status = $2, cause = $3 where id = $1
          params: ["{invoice.id}", "{{ error.inDoubt ? 'unknown' : 'failed' }}", "{errorDescription}"]
        effect: idempotent
    then: next_item
