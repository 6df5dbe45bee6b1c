use crate::harness::{AMPLE, BRIEF, eventually, page, visit};
use crate::site::{html, status};
use retoma_model::ErrorKind::{self, Element};
use retoma_model::PageAction;
use serde_json::json;

const COUNT_CLICKS: &str = "<script>clicks = []; onclick = e => clicks.push(e.isTrusted && e.target.id)</script>";

#[test]
fn a_click_waits_until_the_element_is_there_visible_enabled_uncovered_and_still() {
    let run = page(&format!(
        r#"{COUNT_CLICKS}<div id=veil style="position: fixed; inset: 0; z-index: 1"></div><script>
        const pause = () => new Promise(resolve => setTimeout(resolve, 80));
        async function reveal() {{
          await pause(); document.body.insertAdjacentHTML('beforeend', '<button id=go hidden disabled>Go</button>');
          go.onclick = () => window.wasStill = !go.getAnimations().length;
          await pause(); go.hidden = false;
          await pause(); go.disabled = false;
          await pause(); veil.remove(); go.animate({{marginLeft: ['0', '300px']}}, 300);
        }}</script>"#
    ));
    run.eval("void reveal()");
    run.ok(json!({"click": "#go"}));
    assert_eq!(run.eval("[clicks, wasStill]"), json!([["go"], true]));
}

#[test]
fn running_out_of_time_says_what_was_seen_instead() {
    let run = page(&format!(
        r#"{COUNT_CLICKS}<style>@keyframes drift {{ to {{ margin-left: 600px }} }}</style>
        <button id=hidden style="visibility: hidden">a</button><fieldset disabled><button id=off><b>b</b></button></fieldset>
        <p style="position: relative"><button id=under>c</button><span class=spinner style="position: absolute; inset: 0"></span>
        <p><button class=twin>d</button><button class=twin>d</button><button class=twin hidden>d</button>
        <p><button id=restless style="animation: drift 3s linear infinite">e</button>
        <p><button id=pushed>f</button><script>
        (function push(time) {{ pushed.style.marginLeft = time / 9 % 600 + 'px'; requestAnimationFrame(push) }})(0)</script>"#
    ));
    for (selector, seen) in [
        ("#absent", "click `#absent`: nothing matched"),
        ("#hidden", "it was hidden"),
        ("#off b", "it was disabled"),
        ("#under", "covered by <span class=\"spinner\">"),
        (".twin", "2 visible elements matched"),
        ("#restless", "still moving"),
        ("#pushed", "still moving"),
    ] {
        assert!(!run.times_out(json!({"click": selector}), Element, seen).maybe_done);
    }
    assert!(run.fails(json!({"click": "p:nope("}), Element, "not a valid selector").permanent);
    assert_eq!(run.eval("clicks"), json!([]));
}

#[test]
fn a_click_scrolls_clear_of_a_sticky_bar() {
    let run = page(&format!(
        r#"{COUNT_CLICKS}<div style="position: fixed; inset: 0 0 30% 0; background: red"></div>
        <div style="height: 3000px"></div><button id=far>far</button><div style="height: 3000px"></div>"#
    ));
    run.ok(json!({"click": "#far"}));
    assert_eq!(run.eval("clicks"), json!(["far"]));
}

#[test]
fn a_click_never_lands_on_what_appears_under_the_mouse() {
    let run = page(&format!(
        r#"{COUNT_CLICKS}<div id=trap hidden style="position: fixed; inset: 0" onpointerup="hidden = true"></div>
        <button id=go>go</button><script>go.addEventListener('pointerover', () => {{
          trap.hidden = false; setTimeout(() => trap.hidden = true, 200) }}, {{once: true}})</script>"#
    ));
    run.ok(json!({"click": "#go"}));
    assert_eq!(run.eval("clicks"), json!(["go"]));
}

#[test]
fn a_button_that_slips_from_under_the_press_is_a_failure() {
    let run =
        page(r#"<input id=a onblur="tip.hidden = false"><h1 id=tip hidden>Required</h1><p><button id=go>go</button>"#);
    run.ok(json!({"focus": "#a"}));
    assert!(run.fails(json!({"click": "#go"}), Element, "moved away").maybe_done);
}

#[test]
fn nothing_is_clicked_after_the_deadline_or_a_cancel() {
    let run = page(&format!("{COUNT_CLICKS}<button id=late hidden>late</button><button id=next>next</button>"));
    run.times_out(json!({"click": "#late"}), Element, "hidden");
    run.with_context(AMPLE, async |context| {
        let click = run.session.perform(serde_json::from_value(json!({"click": "#late"})).unwrap(), context);
        assert!(tokio::time::timeout(BRIEF, click).await.is_err());
    });
    run.eval("late.hidden = false; await new Promise(resolve => setTimeout(resolve, 200))");
    run.ok(json!({"click": "#next"}));
    assert_eq!(run.eval("clicks"), json!(["next"]));
}

#[test]
fn a_click_that_a_busy_page_gets_after_the_deadline_is_dropped() {
    let (run, site) = visit(vec![
        (
            "/",
            html(&format!(
                r#"{COUNT_CLICKS}<button id=go>go</button><script>go.onpointerover = () => {{
                  while (Date.now() < busyUntil); fetch('/free') }}</script>"#
            )),
        ),
        ("/free", status(204)),
    ]);
    let mut time = BRIEF;
    eventually("the mouse arrives in time", || {
        time *= 2;
        run.ok(json!({"eval": "busyUntil = Date.now() + args", "args": (time * 3 / 2).as_millis()}));
        run.within(time, json!({"click": "#go"})).unwrap_err().maybe_done
    });
    eventually("the page is free", || site.count("GET /free") > 0);
    assert_eq!(run.eval("clicks"), json!([]));
}

#[test]
fn keys_reach_the_page_as_real_ones() {
    let run = page(
        r#"<form onsubmit="event.preventDefault(); out.textContent = q.value"><input id=q value=old></form><input id=r>
        <p id=out></p><script>keys = []; onkeydown = e => keys.push(e.keyCode)</script>"#,
    );
    run.ok(json!({"focus": "#q"}));
    for key in [json!("Shift+End"), json!("ã"), json!("+"), json!(7), json!("enter"), json!("Tab"), json!("Ctrl+k")] {
        run.ok(json!({"press": key}));
    }
    assert_eq!(run.read("#out"), "ã+7");
    assert_eq!(
        run.eval("[keys, document.activeElement.id, r.value]"),
        json!([[16, 35, 0, 0, 55, 13, 9, 17, 75], "r", ""])
    );
    assert!(!run.fails(json!({"press": "hunter2"}), ErrorKind::Browser, "one key").text.contains("hunter2"));
}

#[test]
fn hover_focus_and_a_key_recover_a_page() {
    let run = page(
        r#"<style>#entry { display: none } #menu:hover #entry { display: block }</style><p style="height: 100px">top</p>
        <input id=q onfocus="seen.push('focus')"><div id=menu>menu<button id=entry onclick="seen.push('entry')">e</button></div>
        <script>seen = []; onkeydown = e => seen.push(e.key)</script>"#,
    );
    run.recover(PageAction::Hover("#menu".into())).unwrap();
    run.ok(json!({"click": "#entry"}));
    run.recover(PageAction::Focus("#q".into())).unwrap();
    run.recover(PageAction::Press("Escape".into())).unwrap();
    assert_eq!(run.eval("seen"), json!(["entry", "focus", "Escape"]));
}
