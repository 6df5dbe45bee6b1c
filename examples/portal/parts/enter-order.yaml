# Input: {portal, order: {number, customer, product, quantity}}.
steps:
  - id: enter
    # The click and its receipt are one write. After an error between them, `verify` looks before anything is resent.
    effect: write
    block:
      - id: open_form
        browser: { open: "{{ input.portal }}/orders/new" }
      - id: still_logged_in
        assert: { that: "!message.value.endsWith('/login')", error: the login has expired }
      - browser:
          fill: # by label, since the form shuffles its fields
            label=Number: "{{ input.order.number }}"
            label=Customer: "{{ input.order.customer }}"
            label=Product: "{{ input.order.product }}"
            label=Quantity: "{{ input.order.quantity }}"
      - id: submit
        browser: { click: text=Submit }
      - id: read_receipt
        browser: { read: h1 }
      - id: received
        assert: { that: message.value == 'Order received', error: "the portal says: {{ message.value }}" }
    verify:
      after: 500ms
      steps:
        - block:
            - call: { flow: log-in.yaml, input: { portal: "{{ input.portal }}" } }
            - browser: { open: "{{ input.portal }}/orders?number={{ input.order.number }}" }
            # A count, unlike a missing row, cannot be mistaken for an error page.
            - id: count
              browser: { read: "#count" }
          on_error: { limit: 5, interval: 250ms }
      found: Number(message.value) > 0
    on_error:
      mode: total
      reset_on_success: true
      limit: 6
      each: { goto: start_over }
      fatal_if: error.error.includes('Refused')

detours:
  start_over:
    steps:
      - call: { flow: log-in.yaml, input: { portal: "{{ input.portal }}" } }
    then: retry
