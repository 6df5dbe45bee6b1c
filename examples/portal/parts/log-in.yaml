# Input: {portal}. It works from any page, and with no page at all, as after a crash.
secrets: [PORTAL_PASSWORD]

steps:
  - id: log_in
    block:
      - browser: { open: "{{ input.portal }}/login" }
      - browser: { fill: { label=User: robot } }
      - browser: { fill: { label=Password: "{{ secrets.PORTAL_PASSWORD }}" } }
      - browser: { click: text=Enter }
      - id: read_title
        browser: { read: h1 }
      - id: logged_in
        assert: { that: message.value == 'New order', error: "the portal says: {{ message.value }}" }
    effect: idempotent # logging in twice does no harm
    on_error: { limit: 5, interval: 250ms, backoff: { factor: 2 }, fatal_if: error.error.includes('Wrong') }
