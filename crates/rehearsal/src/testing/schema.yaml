# The JSON Schema of a test file.
type: object
required: [tests]
additionalProperties: false
properties:
  flow: {$ref: "#/$defs/flow"}
  flows: {$ref: "#/$defs/flows"}
  given: {$ref: "#/$defs/given"}
  tests: {type: array, items: {$ref: "#/$defs/test"}}
$defs:
  duration: {type: [string, integer], format: duration}
  count: {type: integer, minimum: 0}
  texts: {type: array, items: {type: string}}
  flow: {type: [string, object]}
  flows: {type: object, additionalProperties: {type: object}}
  word: {enum: [ok, error, refused, timeout, lost, error_after, crash_before, crash_after, rejected]}
  status: {type: integer, minimum: 100}
  outcome:
    anyOf:
      - $ref: "#/$defs/word"
      - $ref: "#/$defs/status"
      - type: object
        additionalProperties: false
        properties:
          is: {$ref: "#/$defs/word"}
          status: {$ref: "#/$defs/status", maximum: 999}
          headers: {type: object}
          body: {}
          value: {}
          rows: {type: array}
          comment: {type: string}
          output: {type: object}
          error: {type: string}
          kind: {enum: [http, network, timeout, script, element, no_page, browser, file, mail, sql]}
          code: {type: [integer, string]}
          permanent: {type: boolean}
          retry_after: {$ref: "#/$defs/duration"}
          takes: {$ref: "#/$defs/duration"}
          times: {type: integer, minimum: 1}
  outcomes:
    anyOf: [{$ref: "#/$defs/outcome"}, {type: array, items: {$ref: "#/$defs/outcome"}}]
  given: {type: object, additionalProperties: {$ref: "#/$defs/outcomes"}}
  test:
    type: object
    required: [name]
    additionalProperties: false
    properties:
      name: {type: string}
      flow: {$ref: "#/$defs/flow"}
      flows: {$ref: "#/$defs/flows"}
      input: {}
      request:
        type: object
        additionalProperties: false
        properties:
          method: {type: string}
          path: {type: string}
          query: {type: object}
          headers: {type: object}
          raw_body: {type: string}
      vars: {type: object}
      secrets: {type: object, additionalProperties: {type: string}}
      remembered: {type: object}
      delivered: {type: array, items: {type: [string, number]}}
      given: {$ref: "#/$defs/given"}
      page_actions: {$ref: "#/$defs/outcomes"}
      closed_gates: {type: object, additionalProperties: {$ref: "#/$defs/duration"}}
      honest_verify: {type: boolean}
      cancel_after: {$ref: "#/$defs/duration"}
      expect: {$ref: "#/$defs/expect"}
      resume:
        anyOf: [{$ref: "#/$defs/resume"}, {type: array, items: {$ref: "#/$defs/resume"}}]
  resume:
    type: object
    additionalProperties: false
    properties:
      with: {enum: [repeat, skip, discard, undo]}
      output: {}
      all: {type: boolean}
      item: {type: [string, number, array], items: {type: [string, number]}}
      write: {type: [string, array], items: {type: string}}
      items: {type: array}
      vars: {type: object}
      after: {$ref: "#/$defs/duration"}
      refused: {type: string}
      expect: {$ref: "#/$defs/expect"}
  expect:
    type: object
    additionalProperties: false
    properties:
      status: {enum: [SUCCEEDED, FAILED, TERMINATED, PARTIAL, CANCELLED]}
      reason:
        anyOf: [{enum: [error, terminate, action_limit, exception_limit, timeout]}, {type: "null"}]
      output: {}
      error: {type: [object, "null"]}
      vars: {type: object}
      labels: {type: object}
      actions: {$ref: "#/$defs/count"}
      exceptions: {$ref: "#/$defs/count"}
      elapsed: {$ref: "#/$defs/duration"}
      path: {$ref: "#/$defs/texts"}
      calls: {$ref: "#/$defs/texts"}
      runs: {type: object, additionalProperties: {$ref: "#/$defs/count"}}
      writes: {type: object, additionalProperties: {$ref: "#/$defs/count"}}
      sent: {type: object, additionalProperties: {type: array}}
      keys: {type: object, additionalProperties: {type: string}}
      times: {type: object, additionalProperties: {type: array, items: {$ref: "#/$defs/duration"}}}
      mails: {type: array}
      response: {type: [object, "null"]}
      questions: {type: array}
      saga:
        anyOf: [{enum: [compensated, compensating, open]}, {type: "null"}]
      alerts: {type: array, items: {enum: [step_error, failed, terminated, partial, succeeded, cancelled]}}
      evidence: {type: array}
      set_aside: {type: array}
      items: {type: array}
      page_actions: {type: array}
      remembered: {type: object}
      logs: {$ref: "#/$defs/texts"}
      masked: {$ref: "#/$defs/texts"}
