given:
  "*": ok
  messages:
    rows:
      - from: sales@example.com
        attachments: [{ name: danfe.pdf, path: danfe.pdf }, { name: NOTA.XML, path: NOTA.XML }]
  read_nota:
    value:
      nfeProc:
        NFe:
          infNFe: { "@Id": NFe3530, emit: { xNome: Padaria Exemplo }, total: { ICMSTot: { vNF: "10.10" } } }
tests:
  - name: only the XML attachment is stored
    expect:
      calls: [read_nota, store]
      sent: { store: [{ params: ["3530", Padaria Exemplo, "10.10", sales@example.com] }] }

  - name: an insert whose reply was lost is repeated
    given: { store: [lost, ok] }
    expect: { runs: { store: 2 } }

  - name: a message with a damaged attachment is set aside
    given: { read_nota: { error: bad XML, kind: file, permanent: true } }
    expect: { status: PARTIAL, calls: [read_nota] }
