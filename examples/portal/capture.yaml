# Capture and record: a bad item is noted, the batch goes on, and the list of failures is mailed.
name: check-products
vars: { portal: "https://portal.example.com", products: [Widget, Doohickey, Gadget, Thingamajig, Sprocket] }

steps:
  - for_each:
      items: "{products}"
      as: item_atual
      steps:
        - id: Processar Item
          http: { url: "{portal}/api/product", query: { name: "{item_atual}" } }
          on_error: { mode: total, limit: 10, each: { goto: Registrar Falha do Item } }
  - id: report
    if: "{falhas}"
    mail: { to: ops@example.com, subject: "{processName}: items failed", text: "{{ vars.falhas.join(', ') }}" }

detours:
  Registrar Falha do Item:
    steps:
      - script: |
          const item = bm.get('{item_atual}');
          const falhas = bm.get('{falhas}', []);
          falhas.push(item);
          bm.bmLog('[FALHA] Item ' + item + ' não processado');
          bm.done('registrou', {
          '{falhas}': falhas
          });
    then: next_item
