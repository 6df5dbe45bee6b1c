- flow: |
    steps:
      - retry:
          on_process:
            - http: "http://x/a"
            - message: {success: "true"}
            - log: done
  says: this builds the last message
  at: retry
  silent_after:
    - ['"true"', "true"]
    - ['"true"', '"{{ message.body.ok }}"']
    - ["- message", "- save: copy\n          message"]
    - ["- message", "- if: message.body.bad\n          message"]
    - ["log: done", "{log: done, then: finish}"]
    - ["on_process:", "on_exception: [{message: {success: true}}]\n      on_process:"]
    - ["- retry", "- allow: [retry_never_succeeds]\n    retry"]
- flow: |
    steps:
      - retry:
          on_exception: [{http: "http://x/token"}]
          on_process:
            - http: "http://x/a"
            - script: |
                const total = 1;
                return { total, items: [1, 2] };
  says: no attempt of this block can end with
  at: retry
  silent_after:
    - ["{ total", "{ success: total > 0, total"]
    - ["{ total", "{ ...message, total"]
    - ["{ total, items: [1, 2] }", "message"]
    - ["return", "if (total) return"]
    - ["return", "const unused ="]
- flow: |
    steps:
      - retry:
          on_process: [{http: "http://x/a", save: reply}]
  says: once an attempt has failed, all later ones do
  at: retry
  silent_after:
    - [", save: reply", ""]
    - ["}]", "}, {message: {success: true}}]"]
