# Retry: a step that fails now and then needs nothing but a policy.
name: check-stock
vars: { portal: "https://portal.example.com" }

steps:
  - id: stock
    http: "{portal}/api/stock"
    on_error:
      mode: sequential
      reset_on_success: true
      limit: 3 # three runs, two waits
      interval: 1s
      at_limit: terminate
  - message: "{{ message.body }}"
