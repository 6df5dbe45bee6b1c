# Copies the orders that changed since the last run from an ERP into PostgreSQL.
# GET /orders?since=&page= answers {orders: [{id, total, updated_at}], next_page}, oldest change first.
vars: { erp: "https://erp.example.com", page: 1 }
secrets: [ERP_SECRET, DATABASE_URL]
triggers:
  cron: { at: "*/15 * * * *", zone: America/Sao_Paulo }
gates:
  # In an outage the gate closes at the second error, before the step's third and last attempt is at stake.
  erp: { rate: 5/s, open_after: 2, cooldown: 30s }

steps:
  - id: create_table
    sql:
      url: "{{ secrets.DATABASE_URL }}"
      query: create table if not exists orders (id bigint primary key, total numeric, updated_at timestamptz)
    effect: idempotent
  - recall: { key: watermark, default: "1970-01-01T00:00:00Z" }
    save: since
  - while:
      when: "{page}"
      steps:
        - id: fetch
          http:
            url: "{erp}/orders"
            query: { since: "{since.value}", page: "{page}" }
            auth:
              oauth2: { token_url: "{erp}/oauth/token", client_id: retoma, client_secret: "{{ secrets.ERP_SECRET }}" }
          gate: erp
          on_error: { limit: 3, interval: 1s, fatal_if: error.permanent }
        - id: upsert
          sql:
            url: "{{ secrets.DATABASE_URL }}"
            query: |
              insert into orders
              select * from jsonb_to_recordset($1) as page (id bigint, total numeric, updated_at timestamptz)
              on conflict (id) do update set total = excluded.total, updated_at = excluded.updated_at
            params: ["{{ message.body.orders }}"]
          effect: idempotent
          save: stored
        # Only now, after the commit. `since` is inclusive, so a tie across two pages loses nothing.
        - if: message.body.orders.length > 0
          remember: { key: watermark, value: "{{ message.body.orders.at(-1).updated_at }}" }
        - set: { page: "{{ message.body.next_page ?? null }}" }
  - recall: watermark
