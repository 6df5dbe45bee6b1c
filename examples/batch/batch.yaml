# A batch that meets three kinds of failure and still finishes. It needs no network or service.
name: invoice-batch
vars: { posted: [], rejected: [] }

steps:
  - id: invoices
    for_each:
      rows: invoices.csv
      as: invoice
      steps:
        # 1. A recovery route. The price list does not exist yet, so a detour makes it and comes back.
        - id: read_prices
          read: "{{ run.dir }}/prices.json"
          save: prices
          on_error: { mode: total, limit: 2, each: { goto: make_prices } }

        # 2. A captured failure. A row that makes no sense is noted, and the batch goes on.
        - id: price
          script: |
            const price = vars.prices.value[message.product];
            if (!price) throw new Error(`there is no price for ${message.product}`);
            return { ...message, total: decimal(price).times(message.quantity) };
          on_error: { mode: total, limit: 10, each: { goto: note_failure } }

        # 3. A retry. The script plays a ledger that is busy when the fourth invoice comes.
        - id: post
          if: message.total # a row that was noted has none
          retry:
            max_attempts: 3
            interval: 500ms
            backoff: { factor: 2 }
            same_input: true
            fail_on_error: true
            on_process:
              - id: ledger
                script: |
                  if (index == 3 && attempt < 3) throw { message: 'the ledger is busy', code: 503 };
              - append: { posted: "{{ message }}" }
              - message: { success: true }

  # `run.dir` is this run's own directory.
  - id: save_posted
    write: { path: "{{ run.dir }}/posted.csv", rows: "{posted}" }
  - message:
      posted: "{{ vars.posted.length }}"
      rejected: "{rejected}"
      file: "{{ message.path }}"

detours:
  make_prices:
    steps:
      - id: write_prices
        write: { path: "{{ run.dir }}/prices.json", value: { Widget: "19.90", Gadget: "104.35", Sprocket: "0.10" } }
    then: retry
  note_failure:
    steps:
      - append: { rejected: { number: "{invoice.number}", cause: "{errorDescription}" } }
    # `next` counts the failure as handled. `next_item` would set the row aside for `retoma resume`.
    then: next
