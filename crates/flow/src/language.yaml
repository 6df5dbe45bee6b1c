# The JSON Schema of a flow file. Each kind of work step adds its own part to `step`.
$schema: https://json-schema.org/draft/2020-12/schema
title: Retoma flow
type: object
required: [steps]
additionalProperties: false
properties:
  name: {type: string, description: "The flow's name. Default: the file name without its extension."}
  description: {type: string, description: A description of the flow's purpose.}
  vars: {type: object, description: The initial variables of a run. Placeholders in them are not expanded.}
  labels: {type: object, description: "Values to search runs by, such as `order: '{{ input.number }}'`."}
  secrets: {$ref: "#/$defs/texts", description: "The names of the flow's secrets. Each is read from the environment, or else from the encrypted store."}
  sensitive: {$ref: "#/$defs/texts", description: The names of variables and map keys whose values are masked.}
  limits:
    type: object
    description: "Limits of a run. A run that reaches one ends as `TERMINATED`, regardless of error policies."
    additionalProperties: false
    properties:
      actions: {$ref: "#/$defs/count", description: "The maximum number of steps to start, or 0 for no limit. Default: 10,000 for the run and for each loop iteration."}
      exceptions: {$ref: "#/$defs/count", description: "The total number of errors, handled or not, at which the run ends. Unset or 0 means no limit."}
      timeout: {$ref: "#/$defs/duration", description: The time limit for the whole run.}
  defaults:
    type: object
    additionalProperties: false
    properties:
      on_error: {$ref: "#/$defs/policy", description: The error policy for work steps that have no `on_error`.}
      repeat_on: {$ref: "#/$defs/repeat_on", description: "`any_error` lets the steps of this file repeat after any error, even a write that may have taken effect. This can create duplicates."}
  alerts:
    type: object
    description: Notifications that are sent when a step fails or a run ends.
    additionalProperties: false
    properties:
      to: {$ref: "#/$defs/texts", description: The email addresses that receive alerts.}
      slack: {type: string, description: The name of the secret that contains the URL of a Slack incoming webhook.}
      teams: {type: string, description: The name of the secret that contains the URL of a Teams workflow.}
      webhook: {type: string, description: "A URL that receives each alert as a JSON POST, or the name of the secret that contains the URL."}
      when:
        description: "The events that send an alert. Default: all except `succeeded` and `cancelled`."
        anyOf: [{$ref: "#/$defs/occasion"}, {type: array, items: {$ref: "#/$defs/occasion"}}]
  triggers:
    type: object
    description: The events that start the flow under `retoma serve`.
    additionalProperties: false
    properties:
      webhook:
        type: object
        additionalProperties: false
        properties:
          secret: {type: string, description: The name of the secret whose value callers must send as a bearer token.}
          public: {type: boolean, description: "If true, anyone can call the webhook without authentication."}
          signature:
            type: object
            description: The HMAC signature that callers must send.
            required: [secret]
            additionalProperties: false
            properties:
              secret: {type: string, description: The name of the signing secret.}
              scheme: {enum: [github, stripe, mercado_pago, standard_webhooks], description: A provider's signature scheme. Use it instead of `header` and its options.}
              header: {type: string, description: The header that contains the signature.}
              prefix: {type: string, description: "The text before the signature in that header, such as `sha256=`."}
              algorithm: {enum: [sha1, sha256, sha512], default: sha256, description: The hash function of the HMAC.}
              encoding: {enum: [hex, base64], default: hex, description: The encoding of the signature.}
              timestamp_header: {type: string, description: "The header that contains the time of signing, in Unix seconds or milliseconds."}
              content: {type: string, description: "A template of the signed string. Default: `{body}`, or `{timestamp}.{body}` with `timestamp_header`."}
              tolerance: {$ref: "#/$defs/duration", default: 5m, description: The maximum difference between the signed timestamp and the current time. 0 accepts any timestamp.}
              methods: {$ref: "#/$defs/methods", description: "The HTTP methods that require a signature. Default: all."}
          methods: {$ref: "#/$defs/methods", description: "The HTTP methods that start the flow. Default: `POST`."}
          key: {type: string, description: "The value that identifies a delivery, such as `{{ input.id }}`. A duplicate delivery does not start a second run."}
          reply: {enum: [output, accepted], default: output, description: "`output` responds with the run's output when the run ends. `accepted` responds with 202 once the run is stored."}
          respond: {$ref: "#/$defs/response", description: "The response to send once the run is stored, before its first step."}
      cron:
        type: object
        required: [at]
        additionalProperties: false
        properties:
          at: {type: string, description: "A cron expression of five fields, or six with seconds first."}
          zone: {type: string, default: UTC, description: "The time zone of the schedule, such as `America/Sao_Paulo`."}
          overlap: {enum: [skip, allow], default: skip, description: "What to do if the previous scheduled run has not ended: `skip` this time, or `allow` both runs."}
          missed: {enum: [once, skip], default: once, description: "What to do about times missed while no server was running: `once` starts one run for all of them, and `skip` starts none."}
          deadline: {$ref: "#/$defs/duration", description: Sends an alert if no run has succeeded this long after a scheduled time.}
  gates:
    type: object
    description: "Rate limits, concurrency limits and circuit breakers for external systems. All runs and nodes share gates with the same name."
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        rate: {type: [string, number], description: "How many steps may start per period, such as `10/s` or `100/5m`. A number alone is per second."}
        concurrency: {$ref: "#/$defs/positive", description: How many steps may be in progress at the same time.}
        open_after: {$ref: "#/$defs/count", description: "The number of consecutive errors that opens the circuit breaker, which closes the gate. Unset or 0 disables it."}
        cooldown: {$ref: "#/$defs/duration", default: 30s, description: How long the gate stays closed before it lets one step through as a probe.}
  steps: {$ref: "#/$defs/steps"}
  detours:
    type: object
    description: "Named lists of steps that run only when a step jumps to them, such as error handlers."
    additionalProperties:
      type: object
      required: [steps, then]
      additionalProperties: false
      properties:
        steps: {$ref: "#/$defs/steps"}
        then: {$ref: "#/$defs/jump", description: "The jump to take when the detour ends, relative to the step that jumped to it."}
$defs:
  placeholder: {type: string, format: placeholder, pattern: "\\{.+\\}"}
  duration: {type: [string, integer], format: duration}
  condition: {type: [string, boolean], format: condition}
  count: {type: integer, minimum: 0}
  positive: {type: integer, minimum: 1}
  texts: {type: [string, array], items: {type: string}}
  occasion: {enum: [step_error, failed, terminated, partial, succeeded, cancelled]}
  method: {enum: [GET, HEAD, POST, PUT, PATCH, DELETE]}
  methods:
    anyOf: [{$ref: "#/$defs/method"}, {type: array, items: {$ref: "#/$defs/method"}}]
  response:
    type: object
    additionalProperties: false
    properties: &response
      status:
        default: 200
        description: "The HTTP status code, from 200 to 599."
        anyOf: [{type: integer, minimum: 200, maximum: 599}, {$ref: "#/$defs/placeholder"}]
      headers: {type: object, description: "The response headers, by name."}
      body: {description: "The response body, which is not masked. A string is sent as text, and any other value as JSON."}
  field_type: {enum: [text, number, boolean, date]}
  repeat_on: {enum: [safe_error, any_error], default: safe_error}
  steps: {type: array, items: {$ref: "#/$defs/step"}}
  goto:
    type: object
    required: [goto]
    additionalProperties: false
    properties:
      goto: {type: string, description: "The id of the step, or the name of the detour, to jump to."}
  jump:
    anyOf: [{enum: [next, next_item, break, finish, terminate, retry]}, {$ref: "#/$defs/goto"}]
  backoff:
    type: object
    description: Increases the delay after each failed attempt.
    additionalProperties: false
    properties:
      factor: {type: number, minimum: 1, default: 2, description: The factor by which each delay is multiplied.}
      max: {$ref: "#/$defs/duration", description: The maximum delay.}
      jitter: {type: boolean, default: false, description: "If true, each delay is shortened at random by up to half."}
  fetch_policy:
    type: object
    description: "How a failed fetch of rows is retried. An API, a mailbox or an SFTP source is retried by default."
    additionalProperties: false
    properties:
      limit: {$ref: "#/$defs/count", default: 3, description: The number of consecutive errors at which the loop fails. 0 means no limit.}
      interval: {$ref: "#/$defs/duration", default: 5s, description: The delay before the next attempt.}
      backoff: {$ref: "#/$defs/backoff", description: Increases the delay after each failed attempt.}
  policy:
    type: object
    additionalProperties: false
    properties:
      mode: {enum: [sequential, total], default: sequential, description: "What happens at each error before the limit. `sequential` waits and repeats the step, and `total` does what `each` says."}
      limit: {$ref: "#/$defs/count", default: 3, description: The number of errors at which the step gives up and `at_limit` applies. 0 means never give up.}
      interval: {$ref: "#/$defs/duration", default: 5s, description: The delay before the next attempt.}
      reset_on_success: {type: boolean, description: "If true, a success resets the error count, so only consecutive errors count. Default: true for `sequential`, false for `total`."}
      each:
        description: "For `mode: total`: the jump or page action to take at each error before the limit."
        anyOf:
          - enum: [next, next_item, break, terminate, reload, back, forward]
          - type: object
            minProperties: 1
            maxProperties: 1
            additionalProperties: false
            properties:
              goto: {type: string, description: "The id of the step, or the name of the detour, to jump to."}
              hover: {type: string, description: Moves the mouse over the element that matches this selector before the step is repeated.}
              focus: {type: string, description: Focuses the element that matches this selector before the step is repeated.}
              press: {type: string, description: Presses this key on the page before the step is repeated.}
      at_limit:
        description: "What happens when the step gives up. `fail` propagates the error, and the other values are jumps."
        default: fail
        anyOf: [{enum: [fail, terminate, next, next_item, break]}, {$ref: "#/$defs/goto"}]
      fatal_if: {$ref: "#/$defs/condition", description: "A condition on `error`. If it is true, the step gives up immediately and `at_limit` applies."}
      backoff: {$ref: "#/$defs/backoff", description: Increases the delay after each failed attempt.}
  step:
    type: object
    additionalProperties: false
    properties:
      id: {type: string, description: "The step's name in jumps, logs and tests. It must be unique among steps and detours."}
      if: {$ref: "#/$defs/condition", description: "A condition. If it is false, the step and its `then` are skipped."}
      save: {type: string, description: The variable that receives the step's output. The message then stays unchanged.}
      then: {$ref: "#/$defs/jump", description: The jump to take after the step succeeds.}
      timeout: {$ref: "#/$defs/duration", description: "The time limit for one attempt, or 0 for no limit. Default: 30s for a work step, none for others."}
      on_error: {$ref: "#/$defs/policy", description: "The error policy, which decides whether a failed step repeats, jumps elsewhere or gives up."}
      effect: {enum: [read, idempotent, write], description: "Whether the step is safe to repeat. `read` and `idempotent` are safe, and a `write` that may have taken effect is not sent again."}
      repeat_on: {$ref: "#/$defs/repeat_on", description: "`any_error` lets the step repeat after any error, even a write that may have taken effect. This can create duplicates."}
      verify:
        type: object
        description: Checks whether a write in doubt took effect.
        required: [steps, found]
        additionalProperties: false
        properties:
          steps: {$ref: "#/$defs/steps"}
          found: {$ref: "#/$defs/condition", description: "A condition on the last message of `verify`: true if the write took effect, false if it did not."}
          after: {$ref: "#/$defs/duration", default: 5s, description: "The delay before the check, so that the write has time to become visible."}
      finally: {$ref: "#/$defs/steps", description: "For a `block`: cleanup steps that run when it exits, whether it succeeded or not."}
      compensate: {$ref: "#/$defs/steps", description: "In a `saga`: the steps that undo this step. They receive its output as their message."}
      gate: {type: string, description: "The name of the gate (rate limit, concurrency limit and circuit breaker) that applies to this work step."}
      sensitive: {type: boolean, description: "If true, the data that the step sends and receives is masked."}
      allow: {$ref: "#/$defs/texts", description: The codes of the warnings to suppress for this step.}
  # Each of these is a kind key of `step`.
  kinds:
    properties:
      set: {type: object, description: "Sets variables, in the order listed."}
      append: {type: object, description: Appends a value to each named list variable. A variable that does not exist is created.}
      message: {description: Builds a new message for the next step.}
      log: {description: Writes a log line.}
      wait:
        description: Waits for a duration or for a signal. The wait survives a crash or a restart.
        anyOf:
          - $ref: "#/$defs/duration"
          - $ref: "#/$defs/placeholder"
          - type: object
            required: [signal]
            additionalProperties: false
            properties:
              signal: {type: string, description: "The name of the signal to wait for. The step's output is `{success, value}`."}
      ask:
        description: Waits for a person to approve or to fill in a form. A rejection raises an error.
        type: [string, object]
        required: [question]
        additionalProperties: false
        properties:
          question: {type: string, description: The text to show to the person.}
          fields:
            type: object
            description: "The form's fields, by name. Each is a type (`text`, `number`, `boolean` or `date`), a list of choices, or `{type, choices, label, required}`."
            additionalProperties:
              anyOf:
                - $ref: "#/$defs/field_type"
                - {type: array, items: {type: string}}
                - type: object
                  additionalProperties: false
                  properties:
                    type: {$ref: "#/$defs/field_type", default: text}
                    choices: {type: array, items: {type: string}}
                    label: {type: string}
                    required: {type: boolean, default: true}
          to: {$ref: "#/$defs/texts", description: The email addresses that receive a link to the question.}
          picture: {type: string, description: "The selector of an element on the open page, such as a captcha. The question shows a screenshot of it."}
          role: {enum: [operator, editor, admin], description: "The minimum role that can answer. If it is set, an emailed link requires a sign-in."}
          exclude_starter: {type: boolean, description: "If true, the user who started the run cannot answer, and an emailed link requires a sign-in."}
      respond:
        description: Sends the response to the webhook's caller. The run then continues.
        type: object
        additionalProperties: false
        properties: *response
      throw:
        description: Raises an error.
        type: [string, object]
        additionalProperties: false
        properties:
          error: {type: string, description: The error text.}
          code: {type: [integer, string], default: 500, description: The value of `error.code`.}
          body: {description: "Details of the error, available as `error.body`."}
          rejected: {type: boolean, default: false, description: "In a `block` with `effect: write`, true means that the external system rejected the write, so it is not in doubt."}
      assert:
        description: Raises an error if a condition is false.
        type: [string, boolean, object]
        required: [that]
        additionalProperties: false
        properties:
          that: {$ref: "#/$defs/condition", description: The condition that must be true.}
          error: {type: string, description: The error text.}
          code: {type: [integer, string], default: 500, description: The value of `error.code`.}
          rejected: {type: boolean, default: false, description: "In a `block` with `effect: write`, true means that the external system rejected the write, so it is not in doubt."}
      decision:
        description: Runs the first route whose `when` is true.
        type: array
        items:
          type: object
          additionalProperties: false
          properties:
            when: {$ref: "#/$defs/condition", description: The condition that selects this route. A route without `when` always matches.}
            steps: {$ref: "#/$defs/steps"}
            then: {$ref: "#/$defs/jump", description: The jump to take after this route. It overrides the decision's `then`.}
      block: {$ref: "#/$defs/steps", description: "Groups steps under one error policy, timeout or `finally`."}
      parallel:
        description: "Runs named branches concurrently. The output has each branch's last message, by name."
        type: object
        additionalProperties: {$ref: "#/$defs/steps"}
      saga: {$ref: "#/$defs/steps", description: "Runs steps, and undoes the successful ones if it cannot finish. Each is undone by its `compensate` steps."}
      retry:
        description: "Repeats a list of steps until its last message has `success: true`."
        type: object
        required: [on_process]
        additionalProperties: false
        properties:
          max_attempts: {$ref: "#/$defs/positive", default: 3, description: "The maximum number of attempts, including the first."}
          timeout: {$ref: "#/$defs/duration", default: 30s, description: "The time limit for the whole block, including `on_exception` and delays. 0 means no limit."}
          fail_on_error: {type: boolean, default: false, description: "If true, giving up raises an error. If false, the flow continues with the last message."}
          interval: {$ref: "#/$defs/duration", default: 0, description: The delay between attempts.}
          backoff: {$ref: "#/$defs/backoff", description: Increases the delay after each failed attempt.}
          same_input: {type: boolean, default: false, description: "If true, every attempt receives the block's input. If false, it receives the previous attempt's last message."}
          repeat_on: {$ref: "#/$defs/repeat_on", description: "`any_error` allows another attempt after any error, even a write that may have taken effect. This can create duplicates."}
          on_process: {$ref: "#/$defs/steps", description: The steps of one attempt.}
          on_exception: {$ref: "#/$defs/steps", description: "Steps that run after every failed attempt, including the last."}
      for_each:
        description: Runs steps for each item of a list or row of a table.
        type: object
        required: [steps]
        additionalProperties: false
        properties:
          items: {description: The list to iterate over. Set either `items` or `rows`.}
          as: {type: string, default: item, description: The variable for the current item.}
          key: {type: string, description: "The item's business key, such as `{item.id}`. An item with a duplicate key fails without being sent."}
          deduplicate: {type: boolean, default: false, description: "If true, skips items whose `key` another run of this flow has delivered."}
          report: {type: string, description: "An XLSX or CSV file to write, with each item's columns, status and reason."}
          collect: {type: boolean, default: false, description: "If true, adds `results` to the output: the last message of each item."}
          keep_going: {type: boolean, default: false, description: "If true, a failed item is set aside for a later retry and the loop continues. If false, the loop fails."}
          max_failed_in_a_row: {$ref: "#/$defs/count", default: 10, description: "With `keep_going`, the number of consecutive failed items at which the loop fails. 0 means no limit."}
          concurrency: {$ref: "#/$defs/positive", maximum: 1000, description: "How many items run at the same time, up to 1,000."}
          steps: {$ref: "#/$defs/steps"}
      while:
        description: Repeats steps while a condition is true.
        type: object
        required: [when, steps]
        additionalProperties: false
        properties:
          when: {$ref: "#/$defs/condition", description: "The condition, which is evaluated before each iteration."}
          max: {$ref: "#/$defs/count", default: 10000, description: "The maximum number of iterations, or 0 for no limit. Exceeding it raises an error."}
          steps: {$ref: "#/$defs/steps"}
      call:
        description: Runs another flow as a step. The called flow has its own variables.
        type: [string, object]
        required: [flow]
        additionalProperties: false
        properties:
          flow: {type: string, description: The path of the flow file. Placeholders in it are not expanded.}
          input: {description: "The input of the called flow. Default: the current message."}
      remember:
        description: Stores a value for later runs of this flow. The value is saved together with the run's progress.
        type: object
        required: [key]
        additionalProperties: false
        properties:
          key: {type: string, description: The key under which the value is stored.}
          value: {default: true, description: The value to store.}
          ttl: {$ref: "#/$defs/duration", description: "The time until the value expires, or 0 to delete the key immediately. By default, it never expires."}
      recall:
        description: "Reads a value that `remember` stored. The output is `{success, found, value}`."
        type: [string, object]
        required: [key]
        additionalProperties: false
        properties:
          key: {type: string, description: The key under which the value is stored.}
          default: {description: The value to output if the key is not found.}
      script: {type: string, format: javascript, description: Runs a JavaScript function body.}
