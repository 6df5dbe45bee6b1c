# Fetches a bank's zipped CNAB 240 returns by SFTP, posts each payment exactly once, and moves each file to done/.
# The ERP takes POST /payments, and GET /payments?id= answers {count}. Put the bank's host key in known_hosts.
vars: { erp: "https://erp.example.com", host: sftp.bank.example.com, port: 22, user: acme }
secrets: [BANK_PASSWORD]

sftp:
  bank: { host: "{host}", port: "{port}", user: "{user}", password: "{{ secrets.BANK_PASSWORD }}" }

triggers:
  cron: { at: "0 6 * * 1-5", zone: America/Sao_Paulo }

steps:
  - id: archives
    for_each:
      rows: { path: sftp://bank/~/outbox, pattern: "*.zip" }
      as: archive
      keep_going: true # a damaged file is set aside, and stays in the outbox
      steps:
        - id: unzip
          file: { unzip: "{archive.path}", to: "{{ run.dir }}/{archive.name}" }
        - for_each:
            items: "{{ message.rows }}"
            as: extracted
            steps:
              - id: records
                for_each:
                  rows:
                    path: "{extracted.path}"
                    width: 240
                    layouts:
                      T:
                        when: { 8: "3", 14: T }
                        columns: { movement: 16-17, our_number: 38-57, document: 59-73 }
                      U:
                        when: { 8: "3", 14: U }
                        continues: T
                        required: true
                        columns: { paid: { at: 78-92, decimals: 2 }, date: 138-145 }
                      file_header: { when: { 8: "0" }, skip: true }
                      batch_header: { when: { 8: "1" }, skip: true }
                      batch_trailer: { when: { 8: "5" }, skip: true }
                      file_trailer: { when: { 8: "9" }, skip: true, required: true } # or it was cut short
                  as: record
                  key: "{record.our_number}-{record.movement}-{record.date}"
                  deduplicate: true # the bank may send a file again
                  keep_going: true
                  steps:
                    - id: post
                      if: "['06', '17'].includes(vars.record.movement)" # settled, before or after a write-off
                      http:
                        method: POST
                        url: "{erp}/payments"
                        body:
                          id: "{record.our_number}-{record.date}"
                          document: "{record.document}"
                          amount: "{record.paid}"
                          date: "{{ formatDate(parseDate(vars.record.date, '%d%m%Y'), '%Y-%m-%d') }}"
                      verify:
                        after: 1s
                        steps:
                          - id: look_up
                            http: { url: "{erp}/payments", query: { id: "{record.our_number}-{record.date}" } }
                        found: message.body.count > 0
                      on_error: { limit: 8, interval: 250ms, backoff: { max: 1m }, fatal_if: error.permanent }
        - id: move_to_done
          file: { move: "{archive.path}", to: "sftp://bank/~/done/{{ run.id }}/" } # the bank may use a name again
