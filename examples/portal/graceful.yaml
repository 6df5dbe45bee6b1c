# Graceful ending: when a critical step gives up, tell someone why, and then end as FAILED.
name: Faturamento
vars: { portal: "https://portal.example.com" }

steps:
  - id: Acessar Sistema
    http: "{portal}/api/billing"
    on_error: { limit: 3, interval: 1s, at_limit: { goto: Preparar Notificação } }

detours:
  Preparar Notificação:
    steps:
      - script: |
          const relatorio =
          'Processo ' + bm.get('{processName}') + ' falhou na etapa ' + bm.get('{errorStep}') + '.\n' +
          'Erro: ' + bm.get('{errorDescription}') + '\n' +
          'Último item processado: ' + bm.get('{item_atual}', 'nenhum');
          bm.done('preparou', { '{relatorio_erro}': relatorio });
      - id: Notificar Falha
        mail: { to: ops@example.com, subject: "{processName} falhou", text: "{relatorio_erro}" }
        on_error: { at_limit: next } # the run ends even if the mail fails
    then: terminate
