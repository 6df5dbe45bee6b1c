given: {"*": ok}
tests:
  - name: a source on the network is asked again by default, and its loop does not restart
    flow: {steps: [{id: pages, for_each: {rows: {http: {url: "https://api.example.com/a"}}, steps: []}}]}
    given: {pages: [refused, refused, {rows: [1, 2]}]}
    expect: {elapsed: 10s, runs: {pages: 1}, output: {total: 2}}

  - name: rows.on_error sets the limit and the wait, and then the loop fails
    flow:
      steps: [{id: pages, for_each: {rows: {path: "sftp://bank/a.csv", on_error: {limit: 4, interval: 1s}}, steps: []}}]
    given: {pages: refused}
    expect: {status: FAILED, elapsed: 3s, error: {step: pages}}

  - name: a permanent error of a source is not repeated
    flow: {steps: [{id: inbox, for_each: {rows: {imap: {url: "imaps://a:b@example.com"}}, steps: []}}]}
    given: {inbox: {error: wrong password, permanent: true}}
    expect: {status: FAILED, elapsed: 0s}

  - name: a move and an upload are completed after a crash or a lost reply, and take effect once
    flow:
      steps:
        - {id: upload, write: {path: "sftp://bank/a.txt", value: a}}
        - {id: move, file: {move: a.zip, to: done/}}
    given: {upload: [lost, ok], move: [crash_after, ok]}
    expect: {calls: [upload, upload, move, move], writes: {upload: 1, move: 1}, output: {path: done/a.zip}}

  - name: a program that was cut short is in doubt
    flow: {steps: [{id: sign, exec: {command: [sign, a.xml]}}]}
    given: {sign: timeout}
    expect: {status: FAILED, runs: {sign: 1}, error: {inDoubt: true}}

  - name: the value of an outcome is the stdout of a program
    flow: {steps: [{id: sign, exec: {command: [sign, a.xml]}}]}
    given: {sign: {value: signed}}
    expect: {output: {success: true, code: 0, stdout: signed}}
