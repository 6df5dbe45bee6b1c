//! Named sessions, workers, selectors with data in them, and the evidence of a page.

use crate::pages::html;
use crate::support::Sandbox;
use crate::{evidence_text, on_both_stores, using};
use retoma_testkit::Upstream;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// `/login` gives a new cookie each time, and any other page shows the cookies that it got.
fn start_portal() -> Upstream {
    let (portal, login_count) = (Upstream::start(), AtomicU64::new(0));
    portal.handle("/login", move |_| {
        html("").header("Set-Cookie", &format!("id={}; HttpOnly", login_count.fetch_add(1, Relaxed)))
    });
    portal.handle_others(|request| html(&format!("<p>[{}]", request.header("cookie").unwrap_or_default())));
    portal
}

#[test]
fn a_named_session_is_shared_by_runs_pages_and_requests_until_it_expires() {
    for sandbox in on_both_stores() {
        let portal = start_portal();
        let get_cookie = |session: &str, steps: &str| {
            sandbox.run(&using(&portal, &format!("browser: {{session: {session}}}\nsteps: [{steps}]"))).expect(0, &[]);
            portal.calls_to("/home").pop().unwrap().header("cookie").map(String::from)
        };
        let (open, log_in) = ("{browser: {open: '{api}/home'}}", "{browser: {open: '{api}/login'}}");
        let (request, log_in_by_request) =
            ("{http: {url: '{api}/home', session: erp}}", "{http: {url: '{api}/login', session: erp}}");
        assert_eq!(get_cookie("erp", &format!("{log_in}, {request}")).unwrap(), "id=0");
        assert_eq!(get_cookie("erp", open).unwrap(), "id=0");
        assert_eq!(get_cookie("other", open), None);
        assert_eq!(get_cookie("erp", &format!("{open}, {log_in_by_request}, {open}")).unwrap(), "id=1");
        assert_eq!(get_cookie("other", request).unwrap(), "id=1");
        assert_eq!(get_cookie("{name: erp, expires: 1ms}", &format!("{log_in}, {open}")).unwrap(), "id=2");
        assert_eq!(get_cookie("erp", open), None);
    }
}

#[test]
fn each_worker_logs_in_once_and_keeps_its_page_from_item_to_item() {
    let (sandbox, portal) = (Sandbox::new(), start_portal());
    let flow = "steps:
  - for_each:
      items: [a, b, c, d, e, f, g]
      concurrency: 3
      steps:
        - block: [{browser: {open: '{api}/order?{item}'}}, {browser: {read: p}}, {assert: \"message.value != '[]'\"}]
          on_error: {mode: total, reset_on_success: true, limit: 9, each: {goto: log_in}}
detours:
  log_in: {steps: [{browser: {open: '{api}/login'}}], then: retry}";
    sandbox.run(&using(&portal, &flow.replace("concurrency: 3", "concurrency: 9"))).expect(2, &["RETOMA_MAX_PAGES"]);
    sandbox.run(&using(&portal, flow)).expect(0, &[]);
    let orders = portal.calls_to("/order");
    let cookies: Vec<_> = orders.iter().filter_map(|call| call.header("cookie")).collect();
    assert_eq!((portal.calls_to("/login").len(), cookies.len(), BTreeSet::from_iter(cookies).len()), (3, 7, 3));
}

#[test]
fn data_in_a_selector_stays_text() {
    let (sandbox, portal) = (Sandbox::new(), Upstream::start());
    let names = ["D'Ávila", "\"x\"", "a >> b", "/x/", "C:\\1, p", "7.5", "both ' and \""];
    let create_row = |(index, name): (usize, &&str)| {
        let name = name.replace('"', "&quot;");
        format!("<div id=\"{name}\" data-name=\"{name}\"><i>{name}</i><b>{index}</b><input></div>")
    };
    portal.on(
        "/",
        [html(&format!("<meta charset=utf-8>{}", names.iter().enumerate().map(create_row).collect::<String>()))],
    );
    let selectors = [
        "text={item} >> xpath=../b",
        "text=\"{item}\" >> xpath=../b",
        "i:text-is('{item}') + b",
        "[data-name=\"{item}\"] b",
        "#{item} b",
        "xpath=//i[text()='{item}']/../b",
    ];
    let mut steps: Vec<_> = selectors
        .iter()
        .flat_map(|selector| [json!({"browser": {"read": selector}}), json!({"assert": "message.value == index"})])
        .collect();
    steps.push(json!({"browser": {"fill": {"#{item} input": "{item}"}}}));
    let flow = json!({"defaults": {"on_error": {"limit": 1}}, "steps": [{"browser": {"open": portal.url("/")}}, {"for_each": {"items": names, "steps": steps}}]});
    sandbox.run(&flow.to_string()).expect(0, &[]);
}

#[test]
fn evidence_describes_the_page_with_reformatted_values_masked_and_has_a_picture_only_on_request() {
    let portal = Upstream::start();
    portal.on("/", [html("<title>Cadastro</title><h1>ANA DE SOUZA</h1><button>Ver 049.456.789-21</button><button>Gravar 123.456.789-09</button>")]);
    for (section, has_picture) in [("", false), ("browser: {pictures: {}}", true)] {
        let sandbox = Sandbox::new();
        let flow = format!(
            "{section}\nsensitive: [cpf, customer]\nsteps:
  - set: {{cpf: \"{{{{ '123456' + '78909' }}}}\", customer: \"{{{{ 'Ana de ' + 'Souza' }}}}\"}}
  - browser: {{open: '{{api}}/'}}
  - {{browser: {{click: text=Salvar}}, timeout: 1s, on_error: {{limit: 1}}}}"
        );
        let output = sandbox.run(&using(&portal, &flow));
        assert_eq!(
            output.expect(1, &["there is a button `Gravar •••`", "[flow.yaml:7]"]).json()["evidence"][0]["image"],
            has_picture
        );
        let (run, history) = (sandbox.last_run(), sandbox.retoma(&["show", &sandbox.last_run()]));
        let pdf = evidence_text(&sandbox, &run);
        for expected in ["Title: Cadastro", "heading: •••", "click `text=Salvar` (failed)"] {
            assert!(pdf.contains(expected), "{pdf}");
        }
        history.expect(0, &["passed: open http://"]);
        assert!(
            [pdf, output.stdout, output.stderr, history.stdout]
                .iter()
                .all(|text| !text.contains("456.789") && !text.contains("SOUZA"))
        );
    }
}

#[test]
fn a_resume_starts_an_idempotent_block_of_page_steps_at_its_top() {
    let (sandbox, portal) = (Sandbox::new(), Upstream::start());
    portal.on("/", [html("<h1>Wrong password</h1>"), html("<h1>Welcome</h1>")]);
    let flow = "steps:
  - block: [{browser: {open: '{api}/'}}, {browser: {read: h1}}, {assert: message.value == 'Welcome'}]
    effect: idempotent";
    sandbox.run(&using(&portal, flow)).expect(1, &[]);
    sandbox.resume(&[]).expect(0, &[]);
}
