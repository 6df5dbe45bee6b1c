//! The report of a page, and pictures with covers.

use crate::harness::{RUNTIME, Run, page, visit};
use crate::site::{html, status};
use serde_json::json;

#[test]
fn a_report_has_names_and_problems_but_no_field_values() {
    let body = "<title>Order</title><h1>New order</h1><div role=alert>Invalid CPF</div>
        <label>Name <input value=Canary></label><label>State <select><option>Canary</select></label>
        <textarea name=note>Canary</textarea><div contenteditable=true>Canary <a href=#>Canary</a></div>
        <button disabled>Save</button><iframe src=/frame></iframe>";
    let (run, site) = visit(vec![("/", html(body)), ("/frame", html("<h2>Inner</h2>")), ("/api", status(503))]);
    run.eval("console.error('boom'); await fetch('/api?cpf=Canary'); history.replaceState(0, '', '/;jsessionid=Canary?q=Canary')");
    let report = RUNTIME.block_on(run.session.report_page()).unwrap();
    assert_eq!(
        (&*report.title, &report.url, &report.console_errors[..]),
        ("Order", &site.url("/?q=…"), &["boom".to_owned()][..])
    );
    for line in [
        "heading: New order",
        "alert: Invalid CPF",
        "textbox: Name",
        "combobox: State",
        "button: Save (disabled)",
        "(in a frame) heading: Inner",
    ] {
        assert!(report.outline.contains(&line.into()), "{line}: {report}");
    }
    assert!(report.failed_requests[0].contains("GET") && !report.to_string().contains("Canary"), "{report}");
}

fn take_picture(run: &Run) -> Option<Vec<u8>> {
    RUNTIME.block_on(
        run.session.take_covered_picture(&[".photo".into(), "iframe >> i".into()], &|text| text.contains("secret")),
    )
}

#[test]
fn a_covered_picture_does_not_depend_on_what_is_covered() {
    let create_page = |hidden: &str, shown: &str| {
        page(&format!(
            "<style>p {{ height: 30px }}</style><p>secret {hidden}<p><b>sec</b>ret {hidden}<p class=photo>{hidden}<p>{shown}</p>
             <svg height=30><text y=20>secret {hidden}</text></svg><p><span style='display: contents'>secret {hidden}</span>
             <style>[data-c]::after {{ content: attr(data-c) }}</style><p data-c='secret {hidden}'></p>
             <img alt='secret {hidden}' src=/absent style='display: block; width: 300px; height: 30px'>
             <input value='secret {hidden}'><input type=password value={hidden}><iframe srcdoc='<p>secret {hidden}</p><i style=display:block>{hidden}</i>'></iframe>"
        ))
    };
    let run = create_page("abc", "Total");
    let (plain, covered) = (RUNTIME.block_on(run.session.picture()).unwrap(), take_picture(&run).unwrap());
    assert!(take_picture(&create_page("WXYZWXYZ", "Total")).unwrap() == covered && covered != plain);
    assert!(take_picture(&create_page("abc", "Other")).unwrap() != covered);
    assert_eq!(run.eval("document.getAnimations().length"), json!(0));
    assert!(take_picture(&page("<p style='filter: none !important'>secret")).is_none());
}
