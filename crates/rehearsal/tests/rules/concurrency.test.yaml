given: {"*": ok}
tests:
  - name: at most n items run at once
    flow: {steps: [{for_each: {items: [1, 2, 3, 4, 5], concurrency: 2, steps: [{id: get, http: "https://api.test"}]}}]}
    given: {get: {takes: 1s}}
    expect: {times: {get: [0, 0, 1s, 1s, 2s]}, output: {total: 5}, vars: {item: 5}}

  - name: results and failures are in item order, whichever ends first
    flow:
      steps:
        - for_each:
            items: [4, 3, 2, 1]
            concurrency: 4
            collect: true
            keep_going: true
            steps: [{wait: "{item}s"}, {assert: vars.item % 2}, {append: {ended: "{item}"}}]
    expect:
      status: PARTIAL
      elapsed: 4s
      vars: {ended: [1, 3]}
      output: {results: [{success: false}, 3, {success: false}, 1], failures: [{index: 0}, {index: 2}]}

  - name: variables and error are private to an item
    flow:
      vars: {mine: outer}
      steps:
        - for_each:
            items: [a, b]
            concurrency: 2
            collect: true
            steps:
              - set: {mine: "{item}"}
              - {if: index == 0, throw: "of {item}", on_error: {limit: 1, at_limit: next}}
              - wait: 1s
              - message: "{mine} {{ error?.error ?? 'none' }}"
        - set: {latest: "{{ error }}"}
    expect: {output: {results: [a of a, b none]}, vars: {mine: outer, latest: null, errorStep: null}}

  - name: each item has its own errors in a row, and all errors are shared
    flow:
      steps:
        - for_each:
            items: [a, b]
            concurrency: 2
            steps:
              - {id: own, throw: nope, on_error: {at_limit: next}}
              - {id: shared, throw: nope, on_error: {limit: 4, reset_on_success: false, at_limit: next}}
    expect: {runs: {own: 6, shared: 5}}

  - name: after a failure no item starts, and those running come to their end
    flow:
      steps: [{for_each: {items: [1, 2, 3], concurrency: 2, steps: [{wait: "{item}s"}, {id: check, assert: index}, {append: {done: "{item}"}}]}}]
    expect: {status: FAILED, elapsed: 2s, vars: {done: [2]}, error: {step: check}}

  - name: the policy of the loop runs the failed item again, and no finished one
    flow:
      steps:
        - for_each: {items: [a, b, c], concurrency: 2, steps: [{id: get, http: "https://api.test/{item}", on_error: {limit: 1}}]}
          on_error: {}
    given: {get: [503, ok]}
    expect:
      sent: {get: [{url: "https://api.test/a"}, {url: "https://api.test/b"}, {url: "https://api.test/a"}, {url: "https://api.test/c"}]}
      output: {total: 3}

  - name: terminate in an item ends the run
    flow: {steps: [{for_each: {items: [1, 2, 3], concurrency: 1, steps: [{id: stop, log: x, then: terminate}]}}]}
    expect: {status: FAILED, reason: terminate, runs: {stop: 1}}

  - name: the timeout of the loop stops all its items
    flow: {steps: [{id: all, for_each: {items: [1, 2, 3], concurrency: 2, steps: [{id: get, http: "https://api.test"}]}, timeout: 4s}]}
    given: {get: timeout}
    expect: {status: FAILED, elapsed: 4s, exceptions: 1, runs: {get: 2}, error: {kind: timeout, step: all}}

  - name: an item may take a detour and call a flow
    flows: {part.yaml: {steps: [{set: {own: "{{ input }}"}}, {wait: 1s}, {message: "{own}!"}]}}
    flow:
      steps:
        - for_each:
            items: [a, b]
            concurrency: 2
            collect: true
            steps: [{assert: vars.ready, on_error: {mode: total, each: {goto: prepare}}}, {call: part.yaml}]
      detours: {prepare: {steps: [{set: {ready: true}}, {wait: 1s}], then: retry}}
    expect: {elapsed: 2s, exceptions: 2, output: {results: [a!, b!]}}

  - name: batches nest, and the inner items see the variables of the outer one
    flow:
      steps:
        - for_each:
            items: [a, b]
            as: letter
            concurrency: 2
            collect: true
            steps:
              - set: {parts: []}
              - for_each: {items: [1, 2], concurrency: 2, steps: [{wait: "{item}s"}, {append: {parts: "{letter}{item}"}}]}
              - message: "{parts}"
    expect: {elapsed: 2s, output: {results: [[a1, a2], [b1, b2]]}}

  - name: a crash puts every write in flight in doubt
    flow:
      steps: [{for_each: {items: [a, b, c], concurrency: 2, keep_going: true, steps: [{id: post, http: {method: POST, url: "https://api.test"}}]}}]
    given: {post: [{takes: 2s}, {is: crash_after, takes: 1s}, ok]}
    expect: {status: PARTIAL, runs: {post: 3}, output: {failures: [{error: {kind: interrupted}}, {error: {inDoubt: true}}]}}
