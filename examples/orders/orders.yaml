# Takes a shop's signed orders, {id, customer, zip, total, items}. Each ends reserved, charged and invoiced, or fully undone.
# The API answers GET /credit with {approved}, GET /freight with {price}, and GET /charges and /refunds with {count}.
# It takes PUT /invoices/ID at once, and later posts {status, number} to the invoice's `callback`.
name: orders
vars: { api: "https://api.example.com" }

triggers:
  webhook:
    signature: { secret: SHOP_SECRET, header: X-Shop-Signature, prefix: sha256= }
    key: "{{ input.id }}" # a second delivery is the same run
    respond: { status: 202, body: { run: "{{ run.id }}" } }

steps:
  - id: checks
    parallel:
      credit:
        - id: get_credit
          http: { url: "{api}/credit", query: { customer: "{{ input.customer }}" } }
      freight:
        - id: get_freight
          http: { url: "{api}/freight", query: { zip: "{{ input.zip }}" } }
    save: checks
  - id: has_credit
    assert: vars.checks.credit.body.approved

  # It is answered in the console or with `retoma answer`. Add `to` to mail a link.
  - id: approve
    if: input.total > 10000
    ask: "Approve order {{ input.id }} of {{ input.customer }}, for R$ {{ input.total }}?"
    timeout: 2d
    on_error: { limit: 1 }

  - id: fulfil
    saga:
      - id: reserve
        http: { method: PUT, url: "{api}/reservations/{{ input.id }}", body: { items: "{{ input.items }}" } }
        compensate:
          - id: release
            http: { method: DELETE, url: "{api}/reservations/{{ input.id }}" }

      - id: charge
        http:
          method: POST
          url: "{api}/charges"
          body: { order: "{{ input.id }}", total: "{{ input.total }}", freight: "{checks.freight.body.price}" }
        # A lost reply or a crash leaves the charge in doubt. It is sent again only if it is not found.
        verify:
          after: 2s
          steps:
            - id: find_charge
              http: { url: "{api}/charges", query: { order: "{{ input.id }}" } }
          found: message.body.count > 0
        compensate:
          - id: refund
            http: { method: POST, url: "{api}/refunds", body: { order: "{{ input.id }}" } }
            verify:
              after: 2s
              steps:
                - id: find_refund
                  http: { url: "{api}/refunds", query: { order: "{{ input.id }}" } }
              found: message.body.count > 0

      - id: invoice
        http:
          method: PUT
          url: "{api}/invoices/{{ input.id }}"
          body: { customer: "{{ input.customer }}", callback: "{{ run.callback('invoiced') }}" }
        compensate:
          - id: cancel_invoice
            http: { method: DELETE, url: "{api}/invoices/{{ input.id }}" }
      - id: invoiced
        wait: { signal: invoiced }
        timeout: 1h
        on_error: { limit: 1 }
      - id: is_authorized
        assert: message.value.status === 'authorized'

  - message: { order: "{{ input.id }}", invoice: "{{ message.value.number }}" }
