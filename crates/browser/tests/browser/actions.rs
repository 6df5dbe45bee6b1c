//! `extract`, `type`, `double_click`, `reload`, waiting until hidden, prompts, file choosers and recording.

use crate::harness::{AMPLE, Run, page, visit};
use crate::site::{Site, html};
use retoma_model::ErrorKind;
use serde_json::json;

#[test]
fn extract_gives_a_record_for_each_visible_match() {
    let run = page(
        "<li id=a><b>One</b><a href=/1>x</a><input type=password value=p><li id=b><b>Two</b><i>1</i><i>2</i><li hidden><b>No</b>",
    );
    let fields =
        json!({"name": "b", "link": {"selector": "a", "attribute": "href"}, "id": {"attribute": "id"}, "key": "input"});
    assert_eq!(
        run.ok(json!({"extract": "li", "fields": fields})),
        json!([{"name": "One", "link": "/1", "id": "a", "key": null}, {"name": "Two", "link": null, "id": "b", "key": null}])
    );
    run.fails(json!({"extract": "li", "fields": {"number": "i"}}), ErrorKind::Element, "its field `number`");
}

#[test]
fn type_replaces_the_content_one_key_at_a_time() {
    let run = page("<input value=old onkeydown='document.title += event.key.length == 1 ? event.key : ``'>");
    run.ok(json!({"type": {"input": "ação"}}));
    assert_eq!((run.read("input"), run.eval("document.title")), (json!("ação"), json!("ação")));
}

#[test]
fn a_double_click_a_prompt_and_a_wait_until_hidden() {
    let run =
        page("<p ondblclick='document.title = prompt(`Why?`); setTimeout(() => this.hidden = true, 200)'>row</p>");
    run.times_out(json!({"wait_for": "p", "state": "hidden"}), ErrorKind::Element, "still visible");
    run.ok(json!({"double_click": "p", "answer": "because"}));
    run.ok(json!({"wait_for": "p", "state": "hidden"}));
    assert_eq!(run.eval("[document.title, document.querySelector('p').hidden]"), json!(["because", true]));
}

#[test]
fn reload_loads_the_page_again() {
    let (run, site) = visit(vec![("/", html("<p>a"))]);
    run.ok(json!({"reload": true}));
    assert_eq!(site.count("GET /"), 2);
}

#[test]
fn upload_fills_the_chooser_that_a_button_opens_and_never_submits_a_form() {
    let choose = "Object.assign(document.createElement(`input`), {type: `file`, onchange() { out.textContent = this.files[0].name }}).click()";
    let run = page(&format!(
        "<form><button type=button onclick='{choose}'>Attach</button><button>Send</button></form><p id=out></p>"
    ));
    std::fs::write(run.directory.path().join("nota.xml"), "<a/>").unwrap();
    run.ok(json!({"upload": {"text=Attach": "nota.xml"}}));
    assert_eq!(run.read("#out"), "nota.xml");
    run.fails(json!({"upload": {"text=Send": "nota.xml"}}), ErrorKind::Element, "opens a file chooser");
}

#[test]
fn a_recording_has_one_step_for_each_action_and_no_password() {
    let form = "<form method=post action=/done><label>User <input name=u></label><input type=password name=p>
        <label><input type=checkbox name=c> Stay</label><select name=s><option>a<option>b</select><button>Go</button></form>";
    let site =
        Site::serve(vec![("/", html(form)), ("/done", html("<a href=/ onclick='return confirm(`Sure?`)'>Back</a>"))]);
    let run = Run::new();
    let recording = run.with_context(AMPLE, async |context| run.session.record(&site.url("/"), context).await).unwrap();
    for step in [
        json!({"check": "[name=c]"}),
        json!({"select": {"select": "b"}}),
        json!({"type": {"[name=u]": "a{b}", "[name=p]": "Canary"}}),
        json!({"press": "Enter"}),
        json!({"click": "a", "dialog": "accept"}),
    ] {
        run.ok(step);
    }
    let expected = json!([
        {"open": site.url("/")},
        {"check": r#"label="Stay""#},
        {"select": {r#"select[name="s"]"#: "b"}},
        {"fill": {r#"label="User""#: "a{{ raw('{') }}b}", r#"input[name="p"]"#: "{{ secrets.PASSWORD }}"}},
        {"press": "Enter"},
        {"click": r#"role=link[name="Back"]"#, "dialog": "accept"},
    ]);
    assert_eq!(json!(recording.get_steps()), expected);
    assert!(recording.to_yaml().starts_with("secrets: [PASSWORD]"));
}
