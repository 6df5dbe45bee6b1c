//! The morning after a batch, and what a run shows of its data.

use crate::screen::Screen;
use retoma_testkit::{Reply, Upstream};
use serde_json::json;

const ROWS: &str = "id;city;total\nA;Natal;1\nB;;2\nC;;3\nD;Recife;-4\nE;Recife;-5\nF;Lost;6\nG;Lost;7\nH;Busy;8\n";

#[test]
fn a_batch_is_put_right_and_each_item_arrives_once() {
    let upstream = Upstream::start();
    let refuse = |reason: &str| Reply::json(json!({"mensagem": reason})).with_status(422);
    upstream.on("/Busy", [Reply::status(409), Reply::status(200)]).handle_others(move |request| match request.path() {
        "/" => refuse("city is missing"),
        "/Lost" => Reply::drop_connection(),
        _ if request.text().contains('-') => refuse("total is negative"),
        _ => Reply::status(200),
    });
    let screen = Screen::with_flow(&format!(
        "steps:
  - for_each:
      rows: rows.csv
      key: '{{item.id}}'
      keep_going: true
      report: report.csv
      steps: [{{id: post, http: {{method: POST, url: '{}', body: '{{item}}'}}, on_error: {{limit: 1}}}}]",
        upstream.url("/{item.city}")
    ));
    screen.sandbox.write("flows/rows.csv", ROWS).write("fixed.csv", "ID,City,Total\nC,Belém,3\n");
    let id = screen.run().reaches("PARTIAL").counts("failed", 5).counts("in_doubt", 2).server.runs("")[0]["id"].clone();
    let url = format!("/runs/{}", id.as_str().unwrap());
    assert!(!screen.texts("#timeline li").iter().any(|line| line.contains("item 0")));
    assert_eq!(screen.texts(".cause .badge"), ["2", "2", "1"]);
    assert_eq!(screen.texts(".items th"), ["Item", "id", "city", "total", "Result"]);
    screen.button("Attention").sees("In doubt: 2").sees("Failed items: 5").click("#attention td a");

    screen.click("xpath=//tr[.//strong='key G']//button[.='It did happen: skip']").counts("succeeded", 2);
    assert_eq!(screen.texts(".items td a"), ["key F"]);
    let cause = |text: &str, control: &str| {
        format!("xpath=//div[@class='cause'][contains(., '{text}')]//*[text()='{control}']")
    };
    screen.click(&cause("negative", "2"));
    assert_eq!(screen.texts(".items td a"), ["key D", "key E"]);
    let export = screen.eval("document.querySelector('.cause[aria-current] .button').getAttribute('href')");
    assert_eq!(screen.server.get(&export.as_str().unwrap().replace("xlsx", "csv")).body.lines().count(), 3);
    screen
        .click(&cause("negative", "Discard these"))
        .click_and_accept(&cause("negative", "Discard these"))
        .counts("discarded", 2);
    screen
        .click("[data-status=failed]")
        .click("label=\"key H\"")
        .button("Retry")
        .counts("succeeded", 3)
        .reaches("PARTIAL");

    screen
        .fill("Key or row", "3")
        .button("Find")
        .button("key B")
        .sees("city is missing")
        .has("#writes .bad")
        .has(".evidence");
    screen.fill("id", "C").fill("city", "Manaus").button("Retry").sees("changes that are not saved").press("Escape");
    screen.button("Correct and retry").sees("The correction was refused").press("Escape");
    screen.fill("id", "B").button("Correct and retry").counts("succeeded", 4).reaches("PARTIAL");
    screen.open(&url).eval("window.confirm = () => true; return 0");
    screen.upload("[type=file]", "fixed.csv").counts("succeeded", 5).reaches("PARTIAL").sees("report.csv");
    assert!(screen.server.get(&format!("{url}/files/report.csv")).body.contains("discarded"));
    screen.server.get(&format!("{url}/files/rows.csv")).problem(404, "no such file");
    let counts =
        ["/Natal", "/Manaus", "/Bel%C3%A9m", "/Recife", "/Lost", "/Busy"].map(|path| upstream.calls_to(path).len());
    assert_eq!(counts, [1, 1, 1, 2, 2, 2]);
}

#[test]
fn a_run_shows_its_input_and_requests_masked_and_is_found_by_its_label() {
    let upstream = Upstream::start();
    upstream.on("/login", [Reply::json(json!({"ticket": "late-credential", "refresh_token": "never-used"}))]);
    upstream.on("/order", [Reply::json(json!({}))]);
    let screen = Screen::with_flow(&format!(
        "sensitive: [cpf]
labels: {{order: '{{{{ input.number }}}}'}}
steps:
  - http: '{}'
  - wait: 10ms
  - http: {{method: POST, url: '{}', auth: {{bearer: '{{{{ message.body.ticket }}}}'}}, body: {{note: 'of {{{{ input.cpf }}}}'}}}}",
        upstream.url("/login"),
        upstream.url("/order")
    ));
    screen.server.run_to_end("flow", r#"{"number": "PED-1042", "cpf": "52998224725"}"#).json(200);
    screen.server.run_to_end("flow", r#"{"number": "PED-7", "cpf": "1"}"#).json(200);
    screen.open("/runs").fill("Label", "ped-1042").button("Filter").click("#runs td a");
    let shown = screen.eval("document.querySelector('#samples').textContent").to_string();
    let expected = [
        ("PED-1042", true),
        ("of •••", true),
        ("ticket", true),
        ("late-cred", false),
        ("never-used", false),
        ("5299", false),
    ];
    assert_eq!(expected.map(|(text, _)| (text, shown.contains(text))), expected, "{shown}");
    screen.server.get("/api/runs?lable=x").problem(400, "unknown field `lable`");
}
