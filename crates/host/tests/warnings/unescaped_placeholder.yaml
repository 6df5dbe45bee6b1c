- flow: |
    vars: {base: "http://x", name: "a&b"}
    steps:
      - set: {url: "{base}/people?name={name}"}
      - http: "{url}"
  says: put into this URL without being escaped
  at: '"{base}/people'
  silent_after:
    - ["{name}", "{{ encodeURIComponent(vars.name) }}"]
    - ["?name={name}", ""]
    - ['"{base}/people?name={name}"', '"http://{name}.example.com"']
    - ["- set", "- allow: [unescaped_placeholder]\n    set"]
- flow: |
    steps:
      - browser: {open: "{{ 'http://x/people/' + input.name }}"}
  says: put into this URL
  at: browser
  silent_after:
    - ["{{ 'http://x/people/' + input.name }}", "http://x/people/{{ input.name }}"]
- flow: |
    steps:
      - set: {xml: "<name>{{ input.name }}</name>"}
      - http: {method: POST, url: "http://x/a", headers: {Content-Type: text/xml}, body: "{xml}"}
  says: put into this body
  at: '"<name>'
  silent_after:
    - ["input.name", "escapeXml(input.name)"]
    - ["text/xml", "text/plain"]
