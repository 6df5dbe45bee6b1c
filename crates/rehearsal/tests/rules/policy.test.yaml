given: {"*": ok}
tests:
  - name: a new step has limit 3 and interval 5 seconds
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {}}]}
    given: {sync: 503}
    expect: {status: FAILED, reason: error, times: {sync: [0, 5s, 10s]}, elapsed: 10s}

  - name: mode sequential - limit 3 and interval 10s give three runs and two waits
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {mode: sequential, limit: 3, interval: 10s}}]}
    given: {sync: 503}
    expect: {status: FAILED, times: {sync: [0, 10s, 20s]}, elapsed: 20s, error: {attempt: 3}}

  - name: mode sequential - a repeat gets the original input, and a pass goes on as usual
    input: {order: 8}
    flow:
      steps:
        - {id: sync, http: "https://erp.test/{{ message.order }}", on_error: {}}
        - {id: later, log: later}
    given: {sync: [503, ok]}
    expect: {path: [sync, sync, later], sent: {sync: [{url: "https://erp.test/8"}, {url: "https://erp.test/8"}]}}

  - name: interval 0 repeats at once
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {interval: 0}}]}
    given: {sync: [503, 503, ok]}
    expect: {times: {sync: [0, 0, 0]}}

  - name: limit 0 never takes at_limit
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {limit: 0, interval: 1h, at_limit: terminate}}]}
    given: {sync: [{status: 503, times: 48}, ok]}
    expect: {runs: {sync: 49}, elapsed: 2d}

  - name: reset_on_success on - only errors in a row reach the limit
    flow:
      steps: [{for_each: {items: [1, 2, 3], steps: [{id: sync, http: "https://erp.test/sync", on_error: {limit: 2}}]}}]
    given: {sync: [503, ok, 503, ok, 503, 503]}
    expect: {status: FAILED, runs: {sync: 6}, vars: {item: 3}}

  - name: reset_on_success off - all errors of the run add up, in sequential mode too
    flow:
      steps:
        - for_each: {items: [1, 2, 3, 4], steps: [{id: sync, http: "https://erp.test/sync", on_error: {reset_on_success: false}}]}
    given: {sync: [503, ok, 503, ok, ok, 503, ok]}
    expect: {status: FAILED, runs: {sync: 6}, vars: {item: 4}}

  - name: mode total - the counter is not reset by default
    flow:
      steps:
        - for_each: {items: [1, 2, 3, 4], steps: [{id: sync, http: "https://erp.test/sync", on_error: {mode: total, limit: 2, each: next}}]}
    given: {sync: [503, ok, 503, ok]}
    expect: {status: FAILED, vars: {item: 3}}

  - name: mode total - reset_on_success works here too, and only a real pass resets
    flow:
      steps:
        - for_each:
            items: [1, 2, 3, 4, 5]
            steps: [{id: sync, http: "https://erp.test/sync", on_error: {mode: total, limit: 2, each: next, reset_on_success: true}}]
    given: {sync: [503, ok, 503, 503, ok]}
    expect: {status: FAILED, vars: {item: 4}}

  - name: each step has its own counter
    flow: {steps: [{id: one, http: "https://erp.test/1"}, {id: two, http: "https://erp.test/2"}]}
    given: {one: [503, 503, ok], two: [503, 503, ok]}
    expect: {exceptions: 4}

  - name: each next goes on at once, with the error as the output and then followed
    flow:
      steps:
        - {id: sync, http: "https://erp.test/sync", on_error: {mode: total, each: next}, then: {goto: end}}
        - {id: between, log: between}
        - {id: end, log: end}
    given: {sync: 503}
    expect: {path: [sync, end], elapsed: 0, exceptions: 1, output: {code: 503}}

  - name: each next from the last step of a route goes to the join
    flow:
      steps:
        - decision:
            - {when: "1 < 2", steps: [{id: fail, throw: nope, on_error: {mode: total, each: next}}]}
            - {steps: [{id: other, log: other}]}
        - {id: join, log: join}
    expect: {path: [fail, join]}

  - name: each goto takes a recovery route that hands the flow back, without waiting
    flow:
      steps:
        - {id: sync, http: "https://erp.test/sync", on_error: {mode: total, each: {goto: renew}}, then: finish}
        - {id: renew, http: "https://erp.test/session", then: {goto: sync}}
    given: {sync: [401, ok]}
    expect: {calls: [sync, renew, sync], elapsed: 0}

  - name: each terminate ends the run without waiting for the limit
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {mode: total, limit: 50, each: terminate}}]}
    given: {sync: 503}
    expect: {status: FAILED, reason: terminate, runs: {sync: 1}, error: {step: sync}}

  - name: each break leaves the loop, which has then passed
    flow:
      steps: [{for_each: {items: [1, 2, 3], steps: [{assert: vars.item < 2, on_error: {mode: total, each: break}}]}}]
    expect: {output: {success: true, total: 2, failed: 0}}

  - name: each reload reloads the page, waits and repeats
    flow:
      steps:
        - browser: {open: "https://portal.test"}
        - {id: total, browser: {read: "#total"}, on_error: {mode: total, each: reload, interval: 2s}}
    given: {total: [error, error, ok]}
    expect: {page_actions: [reload, reload], times: {total: [0, 2s, 4s]}}

  - name: each back and each forward move in the history, and repeat
    flow:
      steps:
        - browser: {open: "https://portal.test"}
        - {id: one, browser: {read: "#one"}, on_error: {mode: total, each: back}}
        - {id: two, browser: {read: "#two"}, on_error: {mode: total, each: forward}}
    given: {one: [error, ok], two: [error, ok]}
    expect: {page_actions: [back, forward], elapsed: 10s}

  - name: each hover, each focus and each press act on their selector or key, and repeat
    flow:
      steps:
        - browser: {open: "https://portal.test"}
        - {id: one, browser: {read: "#one"}, on_error: {mode: total, each: {hover: "#menu"}}}
        - {id: two, browser: {read: "#two"}, on_error: {mode: total, each: {focus: "#search"}}}
        - {id: three, browser: {read: "#three"}, on_error: {mode: total, each: {press: Tab}}}
    given: {one: [error, ok], two: [error, ok], three: [error, ok]}
    expect: {page_actions: [{hover: "#menu"}, {focus: "#search"}, {press: Tab}], elapsed: 15s}

  - name: a page action with no page open is skipped with a warning, and the step is repeated
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {mode: total, each: back}}]}
    given: {sync: 503}
    expect: {status: FAILED, page_actions: [], times: {sync: [0, 5s, 10s]}, logs: [no page is open]}

  - name: a page action of a step that is no browser step acts on the open page, and may fail
    flow:
      steps:
        - browser: {open: "https://portal.test"}
        - {id: sync, http: "https://erp.test/sync", on_error: {mode: total, each: reload}}
    given: {sync: [503, ok]}
    page_actions: error
    expect: {page_actions: [reload], exceptions: 1, logs: [the page action failed]}

  - name: at_limit ends the run with the error by default
    flow: {steps: [{id: fail, throw: nope, on_error: {limit: 1}}, {id: later, log: later}]}
    expect: {status: FAILED, reason: error, path: [fail], output: null, error: {error: nope}}

  - name: at_limit terminate is caught by nothing
    flow:
      steps:
        - block: [{retry: {on_process: [{id: fail, throw: nope, on_error: {limit: 1, at_limit: terminate}}]}}]
          on_error: {at_limit: next}
    expect: {status: FAILED, reason: terminate, runs: {fail: 1}}

  - name: at_limit goto goes to a handling step without a last wait
    flow:
      steps:
        - {id: fail, throw: nope, on_error: {limit: 2, at_limit: {goto: handle}}}
        - {id: between, log: between}
        - {id: handle, set: {got: "{{ message.error }}"}}
    expect: {path: [fail, fail, handle], elapsed: 5s, vars: {got: nope}}

  - name: at_limit next gives the step up, and save holds the error
    input: original
    flow:
      vars: {reply: stale}
      steps: [{id: sync, http: "https://erp.test/sync", save: reply, on_error: {at_limit: next}}]
    given: {sync: 503}
    expect: {runs: {sync: 3}, output: original, vars: {reply: {code: 503}}}

  - name: a reached limit stays reached when the flow comes back
    flow:
      vars: {visits: 0}
      steps:
        - {id: sync, http: "https://erp.test/sync", on_error: {at_limit: {goto: mend}}, then: finish}
        - {id: mend, script: "bm.done('', {visits: vars.visits + 1}); goto('sync');"}
    given: {sync: [{status: 503, times: 5}, ok]}
    expect: {path: [sync, sync, sync, mend, sync, mend, sync, mend, sync], elapsed: 10s}

  - name: a script past its time limit is an error of its step
    flow: {steps: [{id: spin, script: "while (true) {}", timeout: 50ms, on_error: {limit: 2, interval: 1s}}]}
    expect: {status: FAILED, runs: {spin: 2}, elapsed: 1100ms, error: {kind: timeout, step: spin}}

  - name: fatal_if takes at_limit at once
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {limit: 0, fatal_if: "{{ error.body?.fatal }}", at_limit: next}}]}
    given: {sync: [503, {status: 503, body: {fatal: true}}, ok]}
    expect: {runs: {sync: 2}, output: {code: 503}}

  - name: a fatal_if that cannot be evaluated warns and is false
    flow: {steps: [{id: fail, throw: nope, on_error: {fatal_if: error.body.x.y()}}]}
    expect: {status: FAILED, runs: {fail: 3}, error: {error: nope}, logs: [taken as false]}

  - name: backoff doubles by default, up to max, and starts anew with each burst
    flow:
      steps:
        - for_each:
            items: [1, 2]
            steps: [{id: sync, http: "https://erp.test/sync", on_error: {limit: 9, interval: 1s, backoff: {max: 5s}}}]
    given: {sync: [{status: 503, times: 4}, ok, 503, ok]}
    expect: {times: {sync: [0, 1s, 3s, 7s, 12s, 12s, 13s]}}

  - name: jitter waits from half of the interval to all of it
    flow:
      steps:
        - retry:
            max_attempts: 20
            timeout: 0
            interval: 10s
            backoff: {factor: 1, jitter: true}
            on_process: [{throw: nope}]
            on_exception: [{append: {at: "{{ error.timestamp }}"}}]
        - set: {gaps: "{{ vars.at.slice(1).map((at, n) => at - vars.at[n]) }}"}
        - assert: vars.gaps.every(gap => gap >= 5000 && gap <= 10000) && new Set(vars.gaps).size > 9

  - name: a repeat waits for Retry-After, up to an hour
    flow: {steps: [{id: sync, http: "https://erp.test/sync", on_error: {limit: 4}}]}
    given:
      sync: [{status: 429, retry_after: 1s}, {status: 429, headers: {Retry-After: 20}}, {status: 503, retry_after: 9h}, ok]
    expect: {times: {sync: [0, 5s, 25s, 1h25s]}}

  - name: the default policy stops at a permanent error, and a written one does not
    flow:
      steps:
        - {id: written, http: "https://erp.test/1", on_error: {at_limit: next}}
        - {id: plain, http: "https://erp.test/2"}
    given: {written: 403, plain: [408, 403]}
    expect: {status: FAILED, runs: {written: 3, plain: 2}, error: {permanent: true}}

  - name: defaults.on_error serves work steps, and on_error inherits nothing from it
    flow:
      defaults: {on_error: {limit: 2, interval: 1s, at_limit: next}}
      steps: [{id: plain, http: "https://erp.test/1"}, {id: written, http: "https://erp.test/2", on_error: {}}]
    given: {plain: 403, written: 403}
    expect: {status: FAILED, times: {plain: [0, 1s], written: [1s, 6s, 11s]}}

  - name: a default with a goto does not apply in detours
    flow:
      defaults: {on_error: {limit: 1, at_limit: {goto: report}}}
      steps: [{id: sync, http: "https://erp.test/sync"}]
      detours: {report: {steps: [{id: tell, http: "https://erp.test/tell"}], then: finish}}
    given: {sync: 503, tell: 503}
    expect: {status: FAILED, calls: [sync, tell, tell, tell]}

  - name: control steps fail at once
    flow: {defaults: {on_error: {limit: 5}}, steps: [{id: fail, set: {a: "{{ input.absent }}"}}]}
    expect: {status: FAILED, runs: {fail: 1}, error: {kind: expression, permanent: true}}

  - name: steps in a block fail at once only if the block has a policy
    flow:
      steps:
        - block: [{id: free, http: "https://erp.test/1"}]
        - block: [{decision: [{steps: [{id: held, http: "https://erp.test/2"}]}]}]
          on_error: {limit: 2}
    given: {free: [503, 503, ok], held: 503}
    expect: {status: FAILED, runs: {free: 3, held: 2}}

  - name: an error stays the same on its way up, and meets each policy
    flow:
      steps:
        - id: outer
          block: [{id: inner, block: [{id: fail, throw: {error: nope, code: 418}}], on_error: {limit: 2, interval: 1s}}]
          on_error: {limit: 2, interval: 1m}
    expect:
      status: FAILED
      path: [outer, inner, fail, inner, fail, outer, inner, fail]
      elapsed: 61s
      exceptions: 3
      error: {step: fail, code: 418}

  - name: an error has all its fields
    flow: {steps: [{wait: 1s}, {id: sync, http: "https://erp.test/sync?key=1", on_error: {limit: 2, interval: 0}}]}
    given: {sync: {status: 503, body: down}}
    expect:
      status: FAILED
      error:
        {success: false, error: GET /sync answered 503, code: 503, kind: http, step: sync, attempt: 2, permanent: false,
         inDoubt: false, timestamp: 1893456001000, body: down}

  - name: capture and record - the failed items are listed and the loop goes on
    flow:
      steps:
        - for_each:
            items: [ana, bia, caio]
            as: item_atual
            steps:
              - {id: Processar Item, http: "https://erp.test/{item_atual}", then: next_item, on_error: {mode: total, each: {goto: Registrar}}}
              - id: Registrar
                script: |
                  const item = bm.get('{item_atual}');
                  const falhas = bm.get('{falhas}', []);
                  falhas.push(item);
                  bm.bmLog('[FALHA] Item ' + item + ' não processado');
                  bm.done('registrou', {
                  '{falhas}': falhas
                  });
    given: {Processar Item: [500, ok, 500]}
    expect: {vars: {falhas: [ana, caio]}, logs: ["[FALHA] Item ana não processado", "[FALHA] Item caio não processado"]}

  - name: graceful ending - a report is mailed and the run terminates, even if the mail fails
    flow:
      name: Faturamento
      steps:
        - {id: Acessar Sistema, http: "https://erp.test", then: finish, on_error: {limit: 1, at_limit: {goto: Preparar}}}
        - id: Preparar
          script: |
            const relatorio =
            'Processo ' + bm.get('{processName}') + ' falhou na etapa ' + bm.get('{errorStep}') + '.\n' +
            'Erro: ' + bm.get('{errorDescription}') + '\n' +
            'Último item processado: ' + bm.get('{item_atual}', 'nenhum');
            bm.done('preparou', { '{relatorio_erro}': relatorio });
        - {id: Notificar, mail: {to: ti@example.com, subject: Falha, text: "{relatorio_erro}"}, on_error: {limit: 1, at_limit: next}}
        - decision: [{when: true, then: terminate}]
    given: {Acessar Sistema: 503, Notificar: refused}
    expect:
      status: FAILED
      reason: terminate
      sent:
        Notificar:
          - text: "Processo Faturamento falhou na etapa Acessar Sistema.\nErro: GET / answered 503\nÚltimo item processado: nenhum"

  - name: a page action's placeholders are expanded, and one that has no value is a warning
    flow:
      vars: {row: 7}
      steps:
        - browser: {open: "https://portal.test"}
        - {id: one, browser: {read: "#one"}, on_error: {mode: total, each: {hover: "#row-{row}"}}}
        - {id: two, browser: {read: "#two"}, on_error: {mode: total, each: {press: "{{ vars.row + 1 }}"}}}
        - {id: three, browser: {read: "#three"}, on_error: {mode: total, each: {focus: "{{ input.absent }}"}}}
    given: {one: [error, ok], two: [error, ok], three: [error, ok]}
    expect: {page_actions: [{hover: "#row-7"}, {press: "8"}], logs: [the page action failed], exceptions: 3}
