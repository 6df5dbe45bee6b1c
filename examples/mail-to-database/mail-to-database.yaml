# Stores the NF-e that suppliers send as attachments in MySQL, and moves each message once it is handled.
# The table is in schema.sql.
vars: { mailbox: "imaps://nfe%40example.com@imap.example.com" }
secrets: [MAIL_PASSWORD, DATABASE_URL]

triggers:
  cron: { at: "*/10 * * * *" }

steps:
  - id: messages
    for_each:
      rows:
        imap: { url: "{mailbox}", password: "{{ secrets.MAIL_PASSWORD }}", move_to: Processed }
      as: mail
      keep_going: true # a message with a damaged attachment is set aside, and stays unread
      steps:
        - for_each:
            items: "{{ vars.mail.attachments.filter(file => file.name.toLowerCase().endsWith('.xml')) }}"
            as: attachment
            steps:
              - id: read_nota
                read: "{attachment.path}"
              - set: { nota: "{{ message.value.nfeProc.NFe.infNFe }}" }
              - id: store
                sql:
                  url: "{{ secrets.DATABASE_URL }}"
                  query: |
                    insert into notas (access_key, issuer, total, sender) values (?, ?, ?, ?)
                    on duplicate key update access_key = access_key
                  params:
                    - "{{ vars.nota['@Id'].slice(3) }}"
                    - "{nota.emit.xNome}"
                    - "{nota.total.ICMSTot.vNF}"
                    - "{mail.from}"
                effect: idempotent # the primary key makes a repeat harmless
