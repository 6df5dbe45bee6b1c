given: {"*": ok}
tests:
  - name: the message starts as an empty map, and the name is the file's
    flow: {steps: [{set: {who: "{processName}", flow: "{{ run.flow }}", latest: "{{ error }}"}}]}
    expect: {output: {}, vars: {who: expressions, flow: expressions, latest: null}}

  - name: a flow without steps gives its input
    input: [7]
    flow: {steps: []}
    expect: {output: [7], actions: 0}

  - name: an output replaces the message, and input and variables last
    input: {n: 1}
    flow: {steps: [{set: {kept: "{{ message.n }}"}}, {message: other}, {message: ["{{ message }}", "{{ input.n }}", "{kept}"]}]}
    expect: {output: [other, 1, 1]}

  - name: a given variable outranks the flow's, and may be new
    vars: {region: south, extra: 1}
    flow: {vars: {region: north}, steps: [{message: "{region} {extra}"}]}
    expect: {output: south 1}

  - name: a lone placeholder keeps its type, and in text the rest goes in as JSON
    input: {list: [1, b], flag: true, name: Eva}
    flow: {steps: [{message: {list: "{{ input.list }}", sum: "{{ 1 + 1 }}", text: "{{ input.name }} {{ input.list }} {{ input.flag }}"}}]}
    expect: {output: {list: [1, b], sum: 2, text: 'Eva [1,"b"] true'}}

  - name: a missing value is an error that names the path
    input: {customer: {city: Recife}}
    flow: {steps: [{message: "{{ input.customer.ctiy }}"}]}
    expect: {status: FAILED, error: {kind: expression, error: "`input.customer.ctiy` has no value; did you mean `city`?"}}

  - name: undefined from JavaScript is missing too
    flow: {steps: [{message: "{{ [1].find(n => n > 1) }}"}]}
    expect: {status: FAILED, error: {kind: expression}}

  - name: null inside text is an error, and nothing is sent
    input: {id: null}
    flow: {steps: [{http: "https://crm.test/people/{{ input.id }}"}]}
    expect: {status: FAILED, calls: [], exceptions: 1, error: {error: {contains: input.id}}}

  - name: a fallback allows a missing value
    flow: {steps: [{message: ["{{ input.a ?? null }}", "<{{ input.a ?? '' }}>"]}]}
    expect: {output: [null, <>]}

  - name: a short placeholder reads a variable or a field of it, and otherwise stays as typed
    flow: {vars: {user: {tags: [a, b]}}, steps: [{message: ["{user.tags}", "{user.tags[1]}", "{nobody}", "{nobody.x} {} {a b}"]}]}
    expect: {output: [[a, b], b, "{nobody}", "{nobody.x} {} {a b}"]}

  - name: keys, vars, ids, script source and data are not expanded
    input: "{{ 6 * 7 }} {a}"
    flow:
      vars: {a: 1, b: "{a}"}
      steps:
        - {id: "{a}", script: "return '{{ 1 }} {a}';", save: source}
        - message: {"{a}": "{b}", data: "= {{ input }}"}
    expect: {path: ["{a}"], vars: {source: "{{ 1 }} {a}"}, output: {"{a}": "{a}", data: "= {{ 6 * 7 }} {a}"}}

  - name: an expression may hold braces
    flow: {steps: [{message: "{{ {a: {b: '}}'}} }}"}]}
    expect: {output: {a: {b: "}}"}}}

  - name: conditions go by JavaScript truth, with or without braces
    input: {zero: 0, empty: "", list: [], text: "false"}
    flow:
      vars: {count: 4}
      steps:
        - {id: zero, if: input.zero, log: x}
        - {id: empty, if: "{{ input.empty }}", log: x}
        - {id: list, if: input.list, log: x}
        - {id: text, if: "{{ input.text }}", log: x}
        - {id: nan, if: "0 / 0", log: x}
        - {id: short, if: "{count} > 3", log: x}
        - {id: mixed, if: "{{ input.zero }} == 0 && {{ vars.count }} == 4", log: x}
    expect: {path: [list, text, short, mixed]}

  - name: braces that are JavaScript's own stay so in a condition
    flow:
      vars: {id: 9, people: [{id: 1}]}
      steps:
        - assert: "{people}.some(({id}) => id == 1)"
        - assert: '/^\p{L}$/u.test("é") && `${vars.id}` == {id} && !{nobody}'

  - name: in a condition a path or a name that leads nowhere is false
    flow: {steps: [{id: path, if: message.a.b.c, log: x}, {id: name, if: "{nobody}", log: x}, {id: variable, if: vars.a.b, log: x}]}
    expect: {path: []}

  - name: a condition that cannot be evaluated is an error of its step
    flow: {steps: [{id: guarded, if: message.a.b > 1, log: x, on_error: {limit: 2, interval: 0}}]}
    expect: {status: FAILED, actions: 2, error: {kind: expression, step: guarded}}

  - name: numbers keep their digits, and a leading zero stays text
    input: {id: 9007199254740993123, price: 5.50}
    flow: {steps: [{message: {text: "{{ input.id }} {{ input.price }}", next: "{{ input.id + 1n }}", zip: 04567, country: NO}}]}
    expect: {output: {text: 9007199254740993123 5.50, next: 9007199254740993124, zip: "04567", country: "NO"}}

  - name: in a URL only a first placeholder is taken as it is
    input: {base: "https://crm.test/v1", name: "x/y?z ç"}
    flow: {steps: [{id: find, http: "{{ input.base }}/{{ input.name }}"}]}
    expect: {sent: {find: [{url: "https://crm.test/v1/x%2Fy%3Fz%20%C3%A7"}]}}

  - name: data cannot climb out of a URL or a directory
    input: {up: "..", file: ../../passwords}
    flow:
      steps:
        - {http: "https://crm.test/a/{{ input.up }}/b", on_error: {limit: 1, at_limit: next}}
        - read: "inbox/{{ input.file }}"
    expect: {status: FAILED, calls: [], exceptions: 2, error: {error: {contains: leave the directory}}}

  - name: HTML mail escapes, and SQL is never expanded
    input: {name: "<b>&"}
    flow:
      steps:
        - mail: {to: a@example.com, html: "<p>{{ input.name }}</p>", text: "{{ input.name }}"}
        - {id: query, sql: {url: "sqlite:a.db", query: "select '{processName}', ?", params: ["{{ input.name }}"]}}
    expect:
      mails: [{html: "<p>&lt;b&gt;&amp;</p>", text: "<b>&"}]
      sent: {query: [{query: "select '{processName}', ?", params: ["<b>&"]}]}

  - name: errorStep and errorDescription exist only after an error
    flow:
      steps:
        - set: {before: "{errorStep}"}
        - {id: Check Stock, throw: none left, on_error: {limit: 1, at_limit: next}}
        - message: "{errorStep}: {errorDescription}"
    expect: {vars: {before: "{errorStep}"}, output: "Check Stock: none left"}

  - name: a message that wraps itself meets the nesting limit
    flow: {steps: [{while: {when: true, steps: [{message: ["{{ message }}"]}]}}]}
    expect: {status: FAILED, error: {error: {contains: nested deeper}}}

  - name: a field of a short placeholder may be several words
    flow: {vars: {row: {Razão Social: ACME}}, steps: [{message: "{row.Razão Social} {other.Razão Social}"}]}
    expect: {output: "ACME {other.Razão Social}"}

  - name: a bare variable in an expression is pointed to vars
    flow: {vars: {item: {n: 1}}, steps: [{log: x, if: item.n == 1}]}
    expect: {status: FAILED, error: {error: {contains: "did you mean `vars.item`?"}}}

  - name: a bare key of the message is pointed to message
    input: {body: 1}
    flow: {steps: [{log: "{{ body }}"}]}
    expect: {status: FAILED, error: {error: {contains: "did you mean `message.body`?"}}}

  - name: a secret that is not declared says so
    flow: {steps: [{log: "{{ secrets.TOKEN }}"}]}
    expect: {status: FAILED, error: {error: {contains: "list it in the flow's `secrets`"}}}

  - name: ordering a number against what is no number is an error
    input: {total: "15.000,00", plain: "15000", none: null}
    flow:
      defaults: {on_error: {limit: 1}}
      steps:
        - {id: typo, if: input.totl > 10000, log: x, on_error: {limit: 1, at_limit: next}, save: typo}
        - {id: local, if: "true && (input.total > 10000)", log: x, on_error: {limit: 1, at_limit: next}, save: local}
        - assert: "input.plain > 10000 && 'b' > 'a' && (input.totl ?? 0) < 1 && !(input.none > 1)"
    expect:
      exceptions: 2
      vars:
        typo: {kind: expression, error: {contains: "`input.totl` has no value"}}
        local: {kind: expression, error: {contains: "`input.total` is text that is not a number"}}

  - name: placeholders in a text body are escaped for its type
    input: {name: 'Lima & "Filhos" <ME>', markup: "<b/>", total: "10.10"}
    flow:
      steps:
        - id: xml
          http:
            method: POST
            url: https://erp.test/a
            body: "<a>{{ input.name }}{{ raw(input.markup) }}{{ escapeXml('&') }}</a>"
            headers: {content-type: application/soap+xml}
        - id: json
          http:
            method: POST
            url: https://erp.test/a
            headers: {Content-Type: application/json}
            body: '{"a": "{{ input.name }}", "b": {{ input.total }}, "c": {{ input.markup }} }'
        - id: form
          http:
            method: POST
            url: https://erp.test/a
            headers: {Content-Type: application/x-www-form-urlencoded}
            body: "a={{ input.markup }}&b=1"
    expect:
      sent:
        xml: [{body: "<a>Lima &amp; &quot;Filhos&quot; &lt;ME&gt;<b/>&amp;</a>"}]
        json: [{body: '{"a": "Lima & \"Filhos\" <ME>", "b": 10.10, "c": "<b/>" }'}]
        form: [{body: "a=%3Cb%2F%3E&b=1"}]

  - name: URL and URLSearchParams build a URL that keeps its encoding
    input: {name: "a&b #ç"}
    flow:
      steps:
        - script: |
            const url = new URL('../people?page=1', 'https://crm.test/v1/x/');
            url.searchParams.append('name', input.name);
            return [url, url.searchParams.get('name'), `${new URLSearchParams({q: input.name})}`];
        - {id: find, http: "{{ message[0] }}", save: found}
    expect:
      output: ["https://crm.test/v1/people?page=1&name=a%26b+%23%C3%A7", "a&b #ç", "q=a%26b+%23%C3%A7"]
      sent: {find: [{url: "https://crm.test/v1/people?page=1&name=a%26b+%23%C3%A7"}]}

  - name: data cannot choose a file URL
    input: {url: "FILE:///etc/passwd"}
    flow: {steps: [{browser: {open: "file:///tmp/a.html"}}, {id: chosen, browser: {open: "{{ input.url }}"}}]}
    expect: {status: FAILED, error: {step: chosen, kind: expression}}
