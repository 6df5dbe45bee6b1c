//! Playwright's selector forms, and the candidates that an error names.

use crate::harness::{page, visit};
use crate::site::html;
use retoma_model::ErrorKind;
use serde_json::json;

const ORDERS: &str = r#"<h1>Orders</h1><h2>Open</h2>
    <input placeholder="Search by name" value=a><label>CPF <input value=b></label><img alt=Logo width=9 height=9>
    <table><tr><td>12<td>D'Ávila<td><button>Edit</button><tr class=odd><td>123<td>Say "hi"<td><button>Edit<i hidden>2</i></button></table>
    <input type=submit value=Send><a href=#next data-testid=next>Next >></a><input type=checkbox checked aria-label=Paid>
    <p id=7>seven</p><p hidden>ghost</p>"#;

#[test]
fn each_form_finds_its_element() {
    let run = page(ORDERS);
    for (selector, expected) in [
        ("role=heading[level=2]", json!("Open")),
        (r#"role=button[name="Send"]"#, json!("Send")),
        (r#"internal:role=link[name="next"i]"#, json!("Next >>")),
        ("role=textbox[name=/^cpf$/i]", json!("b")),
        ("role=checkbox[checked]", json!(true)),
        ("placeholder=search by", json!("a")),
        ("text=Next >>", json!("Next >>")),
        ("data-testid=next", json!("Next >>")),
        ("id=7", json!("seven")),
        (r#""Orders""#, json!("Orders")),
        (r#"tr:has-text("d'ávila") > td:first-child"#, json!("12")),
        (r#"tr:has-text("Say \"hi\"").odd td >> nth=0"#, json!("123")),
        (r#"td:text-is("12") + td"#, json!("D'Ávila")),
        (r#"tr:has(td:text-is("123")) >> td >> nth=-2"#, json!("Say \"hi\"")),
        (r#"tr:not(:has-text("hi")) >> xpath=//td[1]"#, json!("12")),
        (r"//td[text()='D\'Ávila']/../td[1]", json!("12")),
        (r#"h3, p:text("seven"), p:visible"#, json!("seven")),
        ("p >> visible=true", json!("seven")),
    ] {
        assert_eq!(run.read(selector), expected, "{selector}");
    }
}

#[test]
fn a_chain_enters_nested_frames_of_any_origin() {
    let (run, _site) = visit(vec![
        ("/", html("<b>top</b><div id=left><iframe src=/a></iframe></div><iframe id=right src={other}/b></iframe>")),
        ("/a", html("<b>left</b>")),
        ("/b", html("<b>right</b><iframe name=inner src=/a></iframe>")),
    ]);
    assert_eq!(run.read("#left >> b"), "left");
    assert_eq!(run.read("#right >> internal:control=enter-frame >> [name=inner] >> b"), "left");
    assert_eq!(run.read("#right >> text=right"), "right");
    assert_eq!(run.ok(json!({"exists": "#left >> text=right"})), false);
}

#[test]
fn a_malformed_selector_is_refused_by_check_and_at_run_time() {
    let (check, run) = (retoma_browser::kind().check, page(ORDERS));
    for (selector, cause) in [
        ("input[name='a]", "lacks a closing"),
        ("a >> nth=first", "whole number"),
        ("nth=0", "starts with a filter"),
        ("txt=Save", "`txt=` is unknown"),
        ("role=button[nome=Save]", "no option `nome`"),
        ("td:contains('a')", "jQuery"),
        ("#123", "cannot start with a digit"),
        ("form >", "incomplete"),
        ("text=", "text is empty"),
    ] {
        assert!(check(&json!({"fill": {selector: 1}})).unwrap_err().contains(cause), "{selector}");
        assert!(run.fails(json!({"click": selector}), ErrorKind::Element, cause).permanent);
    }
    for selector in ["#row-{item.id} >> nth={n}", "{row} >> text=Edit", "text={{ a ? 'x' : \"y\" }}"] {
        assert_eq!(check(&json!({"click": selector})), Ok(()));
    }
}

#[test]
fn an_error_names_the_nearest_candidates_and_clicks_none() {
    let run = page(
        "<a href=#>Sair</a><label>Razão social <input value=Canary></label><button onclick='document.title = 1'>Gravar</button>",
    );
    let failure = run.times_out(json!({"click": "text=Salvar"}), ErrorKind::Element, "there is a button `Gravar`");
    assert_eq!(failure.body["candidates"][0]["selector"], r#"role=button[name="Gravar"]"#);
    let failure = run.times_out(json!({"fill": {"#razao": "x"}}), ErrorKind::Element, r#"at `label="Razão social"`"#);
    assert!(!failure.text.contains("Canary") && run.eval("document.title") == "");
}

#[test]
fn several_matches_are_listed_with_a_selector_for_each() {
    let run =
        page("<table><tr><td>12<td><button value=a>Edit</button><tr><td>123<td><button value=b>Edit</button></table>");
    let failure = run.fails(json!({"click": "text=Edit"}), ErrorKind::Element, "2 visible elements matched");
    let candidates = failure.body["candidates"].as_array().unwrap().iter();
    let read_value = |candidate: &serde_json::Value| {
        run.ok(json!({"extract": candidate["selector"], "fields": {"value": {"attribute": "value"}}}))
    };
    assert_eq!(candidates.map(read_value).collect::<Vec<_>>(), [json!([{"value": "a"}]), json!([{"value": "b"}])]);
}
