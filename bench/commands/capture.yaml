steps:
  - for_each:
      items: "{{ input.items }}"
      steps:
        - http: "http://127.0.0.1:18090/down/{item}"
          on_error: { mode: total, limit: 0, each: { goto: record } }
  - message: { failures: "{failures}" }

detours:
  record:
    steps:
      - script: |
          const item = bm.get('{item}');
          const failures = bm.get('{failures}', []);
          failures.push(item);
          bm.bmLog('Item ' + item + ' was not processed');
          bm.done('recorded', { '{failures}': failures });
    then: next_item
