# Posts 2,000 invoices to an API that refuses some, and leaves others in doubt. docs/recipes/morning-after.md puts it right.
name: invoices
vars: { portal: "https://portal.example.com", file: invoices.csv }

steps:
  - id: invoices
    for_each:
      rows: "{file}"
      as: invoice
      key: "{invoice.number}"
      deduplicate: true # a file that comes again sends only what is new or had failed
      report: "{{ run.dir }}/report.xlsx"
      keep_going: true
      concurrency: 8
      steps:
        - id: post
          http: { method: POST, url: "{portal}/api/invoices", body: "{invoice}" }
  - message: { total: "{{ message.total }}", report: "{{ run.dir }}/report.xlsx" }
