# Types a spreadsheet into the portal, and mails a sheet that says what happened to each row.
# The workbook has a title, blank rows, stray spaces, numbers shown with leading zeros and a line of totals.
vars: { portal: "https://portal.example.com" }

steps:
  - call: { flow: ../portal/parts/log-in.yaml, input: { portal: "{portal}" } }
  - id: rows
    for_each:
      rows: { path: orders.xlsx, sheet: Orders }
      as: row
      key: "{row.Number}"
      report: "{{ run.dir }}/results.xlsx"
      keep_going: true
      steps:
        - decision: [{ when: vars.row.Number == 'Total', then: next_item }]
        - id: enter_row
          call:
            flow: ../portal/parts/enter-order.yaml
            input:
              portal: "{portal}"
              order:
                number: "{row.Number}"
                customer: "{{ vars.row.Customer.trim() }}"
                product: "{row.Product}"
                quantity: "{row.Quantity}"
  - id: report
    mail:
      to: ops@example.com
      subject: "Orders: {{ message.failed }} failed"
      text: The attached sheet has the status of each row.
      attach: "{{ run.dir }}/results.xlsx"
