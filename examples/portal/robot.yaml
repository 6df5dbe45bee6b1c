# A robot that types each row of a table into the portal's form, exactly once, even if it is killed and resumed.
name: portal-robot
vars: { portal: "https://portal.example.com" }
secrets: [PORTAL_PASSWORD]
browser: { session: portal } # a login outlasts the run
alerts: { to: ops@example.com, when: [failed, terminated, partial] }
steps:
  - id: orders
    for_each:
      rows: orders.csv
      key: "{item.number}"
      report: "{{ run.dir }}/orders.xlsx"
      keep_going: true # an order that the portal refuses is set aside
      steps:
        - on_error: { limit: 1, at_limit: terminate } # a failed login would fail every order
          block:
            - effect: write # the click and its receipt are one write
              block:
                - { id: open_form, browser: { open: "{portal}/orders/new" } }
                - &logged_in { assert: { that: "!message.value.endsWith('/login')", error: the login has expired } }
                - browser: { fill: { label=Number: "{item.number}", label=Customer: "{item.customer}" } }
                - browser: { fill: { label=Product: "{item.product}", label=Quantity: "{item.quantity}" } }
                - { id: submit, browser: { click: text=Submit } }
                - { id: receipt, browser: { read: h1 } }
                - assert: { that: message.value == 'Order received', error: "the portal says: {{ message.value }}" }
              verify: # after an error past the click, look before sending again
                after: 500ms
                steps:
                  - { id: search, browser: { open: "{portal}/orders?number={item.number}" } }
                  - *logged_in
                  - { id: count, browser: { read: "#count" } }
                found: Number(message.value) > 0
              on_error: { mode: total, reset_on_success: true, limit: 8, each: { goto: log_in }, at_limit: next_item, fatal_if: error.error.includes('Refused') }
detours:
  log_in:
    steps:
      - effect: idempotent # logging in twice does no harm
        block:
          - browser: { open: "{portal}/login" }
          - browser: { fill: { label=User: robot, label=Password: "{{ secrets.PORTAL_PASSWORD }}" } }
          - { id: enter, browser: { click: text=Enter } }
          - { id: accepted, browser: { wait_for: text=Wrong user or password, state: hidden }, timeout: 5s }
        on_error: { limit: 5, interval: 250ms, backoff: { factor: 2 }, fatal_if: error.error.includes('Wrong') }
    then: retry
