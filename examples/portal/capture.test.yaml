given: { report: ok }
tests:
  - name: failed items are listed and mailed, and the others are done
    given: { Processar Item: [ok, 404, ok, 404, ok] }
    expect:
      status: PARTIAL
      vars: { falhas: [Doohickey, Thingamajig] }
      mails: [{ text: "Doohickey, Thingamajig" }]

  - name: with no failure there is no mail
    given: { Processar Item: ok }
    expect: { mails: [] }
