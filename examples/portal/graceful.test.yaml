tests:
  - name: a system that answers needs no report
    given: { Acessar Sistema: [503, ok] }
    expect: { mails: [] }

  - name: a system that stays down is reported
    given: { Acessar Sistema: 503, Notificar Falha: ok }
    expect:
      status: FAILED
      reason: terminate
      mails: [{ text: { contains: Processo Faturamento falhou na etapa Acessar Sistema. } }]

  - name: a mail that fails does not hide the cause
    given: { Acessar Sistema: 503, Notificar Falha: refused }
    expect: { status: FAILED, reason: terminate, error: { step: Acessar Sistema } }
