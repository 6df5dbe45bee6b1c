use crate::harness::page;
use retoma_model::ErrorKind::Element;
use serde_json::json;

#[test]
fn selectors_find_by_css_text_label_and_xpath_through_shadow_roots() {
    let run = page(
        r#"<title>Save</title><p><button>Save as</button><button><b>Sa</b>ve</button><input type=submit value="Send it">
        <p>It's "quoted"&nbsp; text</p><span id=caption>Total</span><input aria-labelledby=caption value=9>
        <input aria-label=Search value=q><div id=host></div><script>
        host.attachShadow({mode: 'open'}).innerHTML = '<div></div>';
        host.shadowRoot.firstChild.attachShadow({mode: 'open'}).innerHTML =
          '<label for=deep>Deep</label><input id=deep><button onclick="textContent = 2">inner</button>'</script>"#,
    );
    for (selector, value) in [
        ("text=Save", "Save"),
        ("text=save AS", "Save as"),
        ("text=Send it", "Send it"),
        ("text=It's \"quoted\" text", "It's \"quoted\"  text"),
        ("label=Total", "9"),
        ("label=Search", "q"),
        ("xpath=//button[1]", "Save as"),
    ] {
        assert_eq!(run.read(selector), value, "{selector}");
    }
    run.ok(json!({"fill": {"label=Deep": "x"}}));
    run.ok(json!({"click": "text=inner"}));
    assert_eq!([run.read("#deep"), run.read("text=2")], ["x", "2"]);
    assert_eq!(run.ok(json!({"exists": "text=\"Sav\""})), false);
}

#[test]
fn several_matches_are_an_error_only_where_one_must_be_chosen() {
    let run = page("<li>a<li>b<p hidden>c</p>");
    assert!(!run.fails(json!({"read": "li"}), Element, "cannot read `li`: 2 visible elements").permanent);
    run.ok(json!({"wait_for": "li"}));
    assert_eq!(["li", "p", "table"].map(|selector| run.ok(json!({"exists": selector}))), [true, false, false]);
}

#[test]
fn a_table_is_keyed_by_its_header_and_loses_no_column() {
    let run = page(
        "<div id=box><table><tr><th colspan=4>Orders<tr><th>Id<th>2025<th>Id<th>
        <tr><td rowspan=2>01<td>a<td>b<td>c<tr><td colspan=2>d<tr><td><td><tr hidden><td>x</table></div>",
    );
    assert_eq!(
        run.ok(json!({"table": "#box"})).to_string(),
        r#"[{"Id":"01","2025":"a","Id_2":"b","column_4":"c"},{"Id":"01","2025":"d","Id_2":"d","column_4":""}]"#
    );
}

#[test]
fn a_field_in_a_cell_gives_its_value() {
    let run = page(
        "<table><tr><th>Id<th>State<th>Pin
        <tr><td><input value=7><td><select><option>SP<option selected>RJ</select><td><input type=password value=a></table>",
    );
    assert_eq!(run.ok(json!({"table": "table"})), json!([{"Id": "7", "State": "RJ", "Pin": ""}]));
}

#[test]
fn filters_notices_footers_and_repeated_headers_are_not_records() {
    let collapsed = "<th style='height: 0; padding: 0'><div style='height: 0; overflow: hidden'>";
    let (header, record) = ("<tr><th>Id<th>Name", "<tr><td>1<td>Ana");
    for (table, record_count) in [
        (format!("<thead><tr style='height: 0'>{collapsed}Id</div>{collapsed}Name</div><tbody>{record}{record}"), 2),
        (format!("<thead>{header}<tr><th><input><th><select><option>All</select><tbody>{record}"), 1),
        (format!("<thead><tr><th>Id<input><th>Name<select><option>All<option>Ana</select><tbody>{record}"), 1),
        (format!("<thead>{header}<tbody><tr><td colspan=2>No data available in table"), 0),
        (format!("<thead>{header}<tbody>{record}{header}{record}<tfoot><tr><td>Total<td>2"), 2),
    ] {
        let run = page(&format!("<table cellspacing=0>{table}</table>"));
        assert_eq!(
            run.ok(json!({"table": "table"})),
            json!(vec![json!({"Id": "1", "Name": "Ana"}); record_count]),
            "{table}"
        );
    }
}

#[test]
fn a_page_cannot_break_reading_by_altering_its_globals_or_with_broken_text() {
    let run = page(
        r#"<input id=half><script>half.value = 'a\ud83d'; alert('\ud83d');
        Document.prototype.querySelectorAll = Promise = setTimeout = null</script>"#,
    );
    assert!(run.read("#half").as_str().unwrap().starts_with("a\u{fffd}"));
}
