# Lists the NF-e files that no earlier run has seen, in a CSV that Excel in Brazil opens correctly.
vars: { inbox: inbox, notas: [] }

steps:
  - id: files
    for_each:
      rows: { path: "{inbox}", pattern: "*.xml" }
      as: file
      keep_going: true # a damaged file is set aside
      steps:
        - id: read_nota
          read: { path: "{file.path}", lists: [det] }
        - script: |
            const nota = message.value.nfeProc.NFe.infNFe;
            return {
              Chave: nota['@Id'], // with its NFe prefix, so that Excel does not round the 44 digits
              Emissão: formatDate(nota.ide.dhEmi, '%d/%m/%Y', 'America/Sao_Paulo'),
              Emitente: nota.emit.xNome,
              Valor: decimal.sum(nota.det.map(item => item.prod.vProd)),
            };
          on_error: { limit: 1 }
        - recall: "{{ message.Chave }}"
          save: seen
        - if: "!vars.seen.found && !vars.notas.some(nota => nota.Chave == message.Chave)"
          append: { notas: "{{ message }}" }
  - id: save_sheet
    write:
      path: "{{ run.dir }}/notas.csv"
      columns: [Chave, Emissão, Emitente, Valor]
      rows: "{notas}"
      decimal: ","
      bom: true
    save: sheet
  # A key counts as seen only once its row is on disk.
  - for_each:
      items: "{notas}"
      steps:
        - remember: { key: "{item.Chave}" }
  - message:
      notas: "{{ vars.notas.length }}"
      total: "{{ decimal.sum(vars.notas.map(nota => nota.Valor)).round(2) }}"
      file: "{sheet.path}"
