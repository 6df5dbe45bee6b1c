//! Robots on Django's stock admin. Results are checked in Django's database.

use crate::evidence_text;
use crate::support::Sandbox;
use retoma_browser::{Browser, Context, Settings};
use retoma_testkit::Django;
use serde_json::{Value, json};
use std::time::Duration;

const LOG_IN_STEPS: &str = r#"[
  {browser: {fill: {'role=textbox[name="Username:"]': robot, label=Password: "{{ secrets.PASSWORD }}"}}},
  {browser: {click: 'role=button[name="Log in"]'}}]"#;

fn create_sandbox() -> Sandbox {
    Sandbox::new().env("PASSWORD", Django::PASSWORD)
}

/// Prepends the secret and the variable `admin` to `flow`, and replaces `LOG_IN_STEPS` in it.
fn create_flow(django: &Django, flow: &str) -> String {
    let flow = flow.replace("LOG_IN_STEPS", &LOG_IN_STEPS.replace('\n', ""));
    format!("secrets: [PASSWORD]\nvars: {{admin: '{}'}}\n{flow}", django.url("/admin"))
}

/// Each login creates a row in Django's session table.
fn count_logins(django: &Django) -> Value {
    django.query_rows("select count(*) from django_session")[0][0].clone()
}

fn list_orders(django: &Django) -> Value {
    django.query_rows(
        "select number, name, product, quantity, shipping, urgent from shop_order
        left join shop_customer on shop_customer.id = customer_id order by number",
    )
}

#[test]
fn a_named_session_logs_in_once_for_two_runs() {
    let (django, sandbox) = (Django::start(), create_sandbox());
    let flow = create_flow(
        &django,
        r#"
browser: {session: shop}
steps:
  - browser: {open: "{admin}/shop/order/add/"}
  - if: message.value.includes('/login/')
    block: LOG_IN_STEPS
  - browser: {fill: {label=Number: "{{ input.number }}", label=Product: Widget, label=Quantity: 2}}
  - browser: {select: {label=Customer: "{{ input.customer }}", label=Shipping: By air}}
  - browser: {click: 'role=button[name="Save"]'}
  - browser: {extract: '#result_list tbody tr:has-text("{{ input.number }}")', fields: {number: th, product: .field-product}}
"#,
    );
    let run_flow = |sandbox: &Sandbox, number: &str, customer: &str| {
        let input = json!({"number": number, "customer": customer}).to_string();
        let output = sandbox.write("flow.yaml", &flow).retoma(&["run", "flow.yaml", "--json", "--input", &input]);
        assert_eq!(output.expect(0, &[]).json()["output"]["value"], json!([{"number": number, "product": "Widget"}]));
    };

    run_flow(&sandbox, "A-1", "Padaria D'Ávila");
    run_flow(&sandbox, "A-2", "Silva");
    assert_eq!(count_logins(&django), 1);
    let expected = json!([["A-1", "Padaria D'Ávila", "Widget", 2, "air", 0], ["A-2", "Silva", "Widget", 2, "air", 0]]);
    assert_eq!(list_orders(&django), expected);

    run_flow(&create_sandbox(), "A-3", "Customer 07");
    assert_eq!(count_logins(&django), 2, "another store must not have the session");
}

#[test]
fn three_workers_log_in_through_a_detour_and_enter_each_order_once() {
    let (django, sandbox) = (Django::start(), create_sandbox());
    // Django refuses the negative quantity.
    let quantities = [1, 2, 3, 4, -5, 6, 7, 8, 9];
    let rows: String = (1..).zip(quantities).map(|(index, quantity)| format!("B-{index},{quantity}\n")).collect();
    let flow = create_flow(
        &django,
        r#"
steps:
  - for_each:
      rows: orders.csv
      key: "{item.number}"
      concurrency: 3
      keep_going: true
      report: report.csv
      steps:
        - block:
            - browser: {open: "{admin}/shop/order/add/"}
            - assert: "!message.value.includes('/login/')"
          on_error: {mode: total, limit: 5, each: {goto: log_in}}
        - browser: {fill: {label=Number: "{item.number}", label=Product: Widget, label=Quantity: "{item.quantity}"}}
        - browser: {click: 'role=button[name="Save"]'}
        - browser: {read: ".messagelist .success, .errorlist"}
        - assert: {that: message.value.includes('added successfully'), error: "{{ message.value }}"}
detours:
  log_in:
    steps: LOG_IN_STEPS
    then: retry
"#,
    );
    sandbox.write("orders.csv", format!("number,quantity\n{rows}")).run(&flow).expect(4, &[]);

    let accepted = quantities.iter().filter(|&&quantity| quantity > 0);
    let expected = accepted.map(|quantity| json!([format!("B-{quantity}"), null, "Widget", quantity, "road", 0]));
    assert_eq!(list_orders(&django), expected.collect::<Value>());
    assert_eq!(count_logins(&django), 3);
    assert_eq!(django.query_rows("select count(distinct session_key) from shop_order"), json!([[3]]));

    let report = std::fs::read_to_string(sandbox.path("report.csv")).unwrap();
    assert_eq!(report.matches(",succeeded").count(), 8, "{report}");
    assert!(report.contains("failed,Ensure this value is greater than or equal to 0"), "{report}");
}

/// In Portuguese, Django renames the Save button.
#[test]
fn the_error_for_a_renamed_button_suggests_a_selector_that_fixes_the_flow() {
    let (django, sandbox) = (Django::start(), create_sandbox());
    let flow = create_flow(
        &django,
        r##"
browser: {locale: pt-BR}
steps:
  - browser: {open: "{admin}/shop/order/add/"}
  - browser: {fill: {"#id_username": robot, "#id_password": "{{ secrets.PASSWORD }}"}}
  - browser: {press: Enter}
  - browser: {fill: {"#id_number": C-1, "#id_product": Widget, "#id_quantity": 1}}
  - browser: {click: 'role=button[name="Save"]'}
    timeout: 3s
    on_error: {limit: 1}
"##,
    );
    let result = sandbox.run(&flow).expect(1, &[]).json();
    let error = result["error"]["error"].as_str().unwrap();
    assert!(error.contains("button `Salvar`"), "{error}");
    assert_eq!(list_orders(&django), json!([]), "a candidate was clicked");

    let suggestion = error.split('`').find(|part| part.contains('=') && part.contains("Salvar")).expect(error);
    let corrected_flow = flow.replace(r#"role=button[name="Save"]"#, suggestion).replace("timeout: 3s", "timeout: 30s");
    sandbox.run(&corrected_flow).expect(0, &[]);
    assert_eq!(list_orders(&django), json!([["C-1", null, "Widget", 1, "road", 0]]));
}

#[test]
fn evidence_of_a_failed_login_describes_the_page_without_the_password() {
    const WRONG_PASSWORD: &str = "Canary-mistyped-9";
    let (django, sandbox) = (Django::start(), Sandbox::new().env("PASSWORD", WRONG_PASSWORD));
    // The second `fill` leaves the password in its field when the step fails.
    let flow = r#"
steps:
  - browser: {open: "{admin}/"}
  - block: LOG_IN_STEPS
  - browser: {fill: {label=Password: "{{ secrets.PASSWORD }}"}}
  - browser: {wait_for: 'role=link[name="Orders"]'}
    timeout: 2s
    on_error: {limit: 1}
"#;
    let output = sandbox.run(&create_flow(&django, flow));
    assert_eq!(output.expect(1, &[]).json()["evidence"][0]["image"], false);
    assert_eq!(count_logins(&django), 0);

    let run = sandbox.last_run();
    let evidence = evidence_text(&sandbox, &run);
    for expected in [&django.url("/admin/login/"), "Log in | Django site admin", "Please enter the correct", "Username"]
    {
        assert!(evidence.contains(expected), "`{expected}` is not in {evidence}");
    }
    let history = sandbox.retoma(&["show", &run, "--json"]).expect(0, &[]).stdout.clone();
    for text in [evidence, history, output.stdout, output.stderr] {
        assert!(!text.contains(WRONG_PASSWORD), "{text}");
    }
}

/// Performs `inputs` as trusted mouse and key events while `url` is recorded, and returns the steps and the flow.
fn record_flow(url: &str, inputs: &[Value]) -> (Vec<Value>, String) {
    let directory = tempfile::tempdir().unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let context = Context {
            deadline: Some(tokio::time::Instant::now() + Duration::from_secs(120)),
            directory: directory.path(),
            run_dir: directory.path(),
            log: &|_| {},
            mark: &|_| {},
            options: &Default::default(),
        };
        let session = Browser::new(Settings { headed: false, max_pages: 1 }).session();
        let recording = session.record(url, &context).await.unwrap();
        for input in inputs {
            session.perform(serde_json::from_value(input.clone()).unwrap(), &context).await.unwrap();
        }
        (recording.get_steps(), recording.to_yaml())
    })
}

#[test]
fn a_recorded_login_and_form_replay_to_the_same_order() {
    let django = Django::start();
    let inputs = [
        json!({"click": "#id_username"}),
        json!({"type": {"#id_username": "robot"}}),
        json!({"press": "Tab"}),
        json!({"type": {"#id_password": Django::PASSWORD}}),
        json!({"press": "Enter"}),
        json!({"click": ".model-order .addlink"}),
        json!({"type": {"#id_number": "D-12"}}),
        json!({"press": "Backspace"}),
        json!({"click": ".select2-selection"}),
        json!({"type": {".select2-search__field": "Padaria"}}),
        json!({"wait_for": ".select2-results__option:has-text(\"Customer\")", "state": "hidden"}),
        json!({"click": ".select2-results__option:has-text(\"Padaria\")"}),
        json!({"type": {"#id_product": "Pão {doce}: \"1\" #2", "#id_quantity": "12"}}),
        json!({"focus": "#id_shipping"}),
        json!({"press": "ArrowDown"}),
        json!({"click": "label[for=id_urgent]"}),
        json!({"click": "[name=_save]"}),
        json!({"wait_for": ".messagelist .success"}),
    ];
    let (steps, flow) = record_flow(&django.url("/admin/"), &inputs);
    let order = json!(["D-1", "Padaria D'Ávila", "Pão {doce}: \"1\" #2", 12, "air", 1]);
    assert_eq!(list_orders(&django), json!([order]));
    assert!(flow.contains("{{ secrets.PASSWORD }}") && !flow.contains(Django::PASSWORD), "{flow}");
    assert_eq!(steps.last(), Some(&json!({"click": "role=button[name=\"Save\"]"})), "{flow}");
    assert!(!flow.contains("nth") && !flow.contains("select2"), "a selector is not stable: {flow}");

    let sandbox = create_sandbox();
    sandbox.write("flow.yaml", &flow).retoma(&["check", "flow.yaml"]).expect(0, &[]);
    sandbox.run(&flow).expect(0, &[]);
    assert_eq!(list_orders(&django), json!([order, order]), "{flow}");
    assert_eq!(count_logins(&django), 2);
}
