given:
  "*": ok
  files: { rows: [{ path: inbox/1.xml }, { path: inbox/copy of 1.xml }] }
  read_nota:
    value:
      nfeProc:
        NFe:
          infNFe:
            "@Id": NFe1
            ide: { dhEmi: "2030-03-01T22:30:00-03:00" }
            emit: { xNome: Padaria Exemplo }
            det: [{ prod: { vProd: "0.10" } }, { prod: { vProd: "0.20" } }]
tests:
  - name: a nota is listed once, with its exact sum
    expect:
      sent: { save_sheet: [{ rows: [{ Chave: NFe1, Emissão: 01/03/2030, Valor: 0.30 }] }] }
      remembered: { NFe1: true }

  - name: a key from an earlier run is skipped
    remembered: { NFe1: true }
    expect: { output: { notas: 0 } }

  - name: a key is not kept when the sheet cannot be written
    given: { save_sheet: error }
    expect: { status: FAILED, remembered: { NFe1: null } }
