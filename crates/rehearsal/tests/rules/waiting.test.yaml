given: {"*": ok}
tests:
  - name: a wait gives the value of its signal
    flow: {steps: [{id: paid, wait: {signal: paid}}]}
    given: {paid: {value: {amount: 5}, takes: 2d}}
    expect: {output: {success: true, value: {amount: 5}}, elapsed: 2d}

  - name: a signal after the timeout is too late, and a policy routes that
    flow: {steps: [{id: paid, wait: {signal: paid}, timeout: 1h, on_error: {limit: 1, at_limit: next}}]}
    given: {paid: {takes: 2h}}
    expect: {output: {success: false, kind: timeout}, elapsed: 1h}

  - name: a resume waits again
    flow: {steps: [{id: paid, wait: {signal: paid}, timeout: 1h, on_error: {limit: 1}}]}
    given: {paid: [timeout, {value: 7}]}
    expect: {status: FAILED}
    resume: {expect: {output: {value: 7}}}

  - name: each item waits for its own signal
    flow:
      steps:
        - for_each:
            items: [a, b]
            concurrency: 2
            steps: [{id: paid, wait: {signal: paid}}, {id: ship, http: {url: "https://shop.test/{{ vars.item }}/{{ message.value }}"}}]
    given: {paid: [{value: 1, takes: 2h}, {value: 2, takes: 1h}]}
    expect: {sent: {ship: [{url: "https://shop.test/b/2"}, {url: "https://shop.test/a/1"}]}}

  - name: callbacks differ by name and by item
    flow:
      vars: {urls: []}
      steps:
        - for_each:
            items: [a, b]
            steps: [{append: {urls: "{{ run.callback('paid') }}"}}, {append: {urls: "{{ run.callback('sent') }}"}}]
        - message: {count: "{{ new Set(vars.urls).size }}", first: "{{ vars.urls[0] }}"}
    expect: {output: {count: 4, first: {contains: "http://retoma.test/callbacks/test/"}}}

  - name: an approval gives its fields and who answered
    input: {total: 12000}
    flow: {steps: [{id: approve, ask: {question: "Approve {{ input.total }}?", fields: {limit: number}}}]}
    given: {approve: {value: {limit: 500}, comment: fine}}
    expect:
      questions: [{step: approve, question: "Approve 12000?"}]
      output: {success: true, value: {limit: 500}, by: test, comment: fine}

  - name: a rejection is an error that is not repeated
    flow: {steps: [{id: approve, ask: "Approve?"}, {id: pay, http: "https://shop.test/pay"}]}
    given: {approve: {is: rejected, comment: too much}}
    expect: {status: FAILED, calls: [], runs: {approve: 1}, error: {kind: rejected, error: {contains: too much}}}

  - name: a picture needs an open page
    flow: {steps: [{browser: {open: "https://shop.test"}}, {browser: {close: true}}, {ask: {question: "Text?", picture: img}, on_error: {limit: 1}}]}
    expect: {status: FAILED, error: {kind: no_page}}

  - name: respond answers once, and the run goes on
    request: {query: {challenge: abc}, headers: {X-Event: ping}}
    flow:
      triggers: {webhook: {public: true}}
      steps:
        - respond: {status: 201, headers: {X-Seen: "{{ request.headers['x-event'] }}"}, body: "{{ request.query.challenge }}"}
        - respond: {status: 500}
        - message: done
    expect: {response: {status: 201, headers: {x-seen: ping}, body: abc}, output: done}

  - name: a line break cannot enter a header of the response
    input: {name: "a\r\nSet-Cookie: b"}
    flow: {triggers: {webhook: {public: true}}, steps: [{respond: {headers: {X-Name: "{{ input.name }}"}}}]}
    expect: {status: FAILED, response: null, error: {error: {contains: line break}}}

  - name: a plain approval has a sample for each required field
    flow: {steps: [{ask: {question: "Which?", fields: {centre: [sales, support], note: {required: false}}}}]}
    expect: {output: {value: {centre: sales, note: null}}}
