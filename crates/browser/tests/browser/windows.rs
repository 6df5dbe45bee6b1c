use crate::harness::{RUNTIME, Run, browser, eventually, page, visit};
use crate::site::{Site, html};
use retoma_model::ErrorKind::{Element, Timeout};
use serde_json::json;

#[test]
fn dialogs_never_block_and_confirmations_are_declined_unless_accepted() {
    let run = page(
        r#"<button id=tell onclick="alert('Sessão expirada')">a</button><p id=out></p>
        <button id=ask onclick="out.textContent = confirm('Delete?')">b</button>
        <script>onbeforeunload = e => e.preventDefault()</script>"#,
    );
    run.ok(json!({"click": "#tell"}));
    assert_eq!(*run.logged.lock().unwrap(), ["closed an alert: Sessão expirada"]);
    for (step, answer) in [(json!({"click": "#ask", "dialog": "accept"}), "true"), (json!({"click": "#ask"}), "false")]
    {
        run.ok(step);
        assert_eq!(run.read("#out"), answer);
    }
    assert!(run.logged.lock().unwrap()[2].starts_with("declined a dialog"));

    run.eval("void setTimeout(() => alert('between steps'), 20)");
    eventually("a picture", || {
        RUNTIME.block_on(run.session.picture()).is_some_and(|jpeg| jpeg.starts_with(b"\xff\xd8"))
    });
    run.ok(json!({"open": run.eval("location.href")}));
    assert_eq!(run.ok(json!({"exists": "#out"})), false);
}

#[test]
fn steps_follow_a_pop_up_and_return_when_it_closes() {
    let (run, _site) = visit(vec![
        (
            "/",
            html(
                "<h1>main</h1><a href={other}/popup target=_blank>a</a><button onclick=\"window.open('/popup')\">b</button>",
            ),
        ),
        (
            "/popup",
            html("<h1>popup</h1><input><button onclick=\"opener.picked = 7; window.close()\">pick</button>").slow(),
        ),
    ]);
    run.ok(json!({"click": "a"}));
    assert_eq!(run.read("h1"), "popup");
    run.ok(json!({"fill": {"input": "x"}}));
    run.times_out(json!({"read": "a"}), Element, "in a pop-up");
    run.ok(json!({"close": true}));
    assert_eq!(run.read("h1"), "main");

    run.ok(json!({"click": "button"}));
    run.ok(json!({"click": "text=pick"}));
    assert_eq!([run.read("h1"), run.eval("picked")], [json!("main"), json!(7)]);
}

#[test]
fn each_session_has_cookies_of_its_own() {
    let (first, site) = visit(vec![("/", html("").with("Set-Cookie: user=ana")), ("/me", html(""))]);
    let second = Run::new();
    first.ok(json!({"open": site.url("/me")}));
    second.ok(json!({"open": site.url("/me")}));
    assert_eq!(site.requests().iter().map(|request| &request.cookie).collect::<Vec<_>>(), ["", "user=ana", ""]);
}

#[test]
fn sessions_past_the_cap_wait_for_a_slot() {
    let (browser, site) = (browser(1), Site::serve(vec![("/", html(""))]));
    let (first, second, open) = (Run::on(&browser), Run::on(&browser), json!({"open": site.url("/")}));
    first.ok(open.clone());
    second.times_out(open.clone(), Timeout, "a free page");
    drop(first);
    second.ok(open);
    RUNTIME.block_on(browser.shut_down());
    assert!(!second.session.has_page());
}
