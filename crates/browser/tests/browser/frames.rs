use crate::harness::{eventually, page, visit};
use crate::site::{hang, html, status};
use retoma_model::ErrorKind::Element;
use serde_json::json;

#[test]
fn nested_and_cross_origin_frames_can_be_filled_and_clicked() {
    let (run, site) = visit(vec![
        (
            "/",
            html(
                r#"<input id=top><div style="height: 2000px"></div>
                <iframe src={other}/middle style="border: 9px solid; padding: 20px; width: 600px; height: 400px"></iframe>"#,
            ),
        ),
        (
            "/middle",
            html(
                r#"<input id=middle><iframe srcdoc="<input id=same>"></iframe><div style="height: 900px"></div>
                <iframe id=f></iframe><script>f.src = `http://127.0.0.1:${location.port}/inner`</script>"#,
            ),
        ),
        ("/inner", html("<form action=/done><input name=q><p style='height: 500px'></p><button>Send</button></form>")),
        ("/done", html("<form action=/keyed><input name=k></form><button>Done</button>").slow()),
        ("/keyed", html("<h1>keyed</h1>")),
    ]);
    run.ok(json!({"fill": {"#top": "1", "#middle": "2", "#same": "3", "[name=q]": "ã"}}));
    assert_eq!(["#top", "#middle", "#same"].map(|field| run.read(field)), ["1", "2", "3"]);
    run.ok(json!({"click": "text=Send"}));
    assert_eq!(run.read("button"), "Done");
    run.ok(json!({"fill": {"[name=k]": "4"}}));
    run.ok(json!({"press": "Enter"}));
    assert_eq!(run.read("h1"), "keyed");
    assert_eq!([site.count("GET /done?q=%C3%A3"), site.count("GET /keyed?k=4")], [1, 1]);
}

#[test]
fn a_link_in_one_frame_of_a_frameset_loads_another() {
    let (run, _site) = visit(vec![
        ("/", html("<frameset cols=*,*><frame src=/menu><frame name=main src=/old></frameset>")),
        ("/menu", html("<a href={other}/new target=main>next</a>")),
        ("/old", html("<h1>old</h1>")),
        ("/new", html("<h1>new</h1>").slow()),
    ]);
    run.ok(json!({"click": "text=next"}));
    assert_eq!(run.read("h1"), "new");
}

#[test]
fn a_document_written_by_script_works_though_it_is_never_closed() {
    let run = page("<iframe id=f></iframe>");
    for target in ["f.contentWindow", "open()"] {
        run.eval(&format!("{target}.document.write('<button onclick=\"textContent = 7\">go</button>')"));
        run.ok(json!({"click": "button"}));
        assert_eq!(run.read("button"), "7");
    }
}

#[test]
fn a_document_that_is_still_arriving_is_not_read() {
    let (run, _site) = visit(vec![
        ("/", html("<iframe id=f></iframe>")),
        ("/list", html("<ul><li>first</li><script src=/late></script><li>last</ul>")),
        ("/late", status(204).slow()),
    ]);
    run.eval("f.src = '/list'");
    assert_eq!(run.read("ul"), "first\nlast");
}

#[test]
fn frames_count_as_part_of_the_page_when_judging_an_element() {
    let (run, _site) = visit(vec![
        (
            "/",
            html(
                r#"<b>top</b><i>top</i><iframe src={other}/shown></iframe>
                <iframe srcdoc="<i>no</i><u>no</u>" style="visibility: hidden"></iframe>
                <div id=veil style="position: fixed; inset: 0"></div>"#,
            ),
        ),
        ("/shown", html("<b>frame</b><button>go</button>")),
    ]);
    assert_eq!(run.read("i"), "top");
    run.times_out(json!({"read": "u"}), Element, "hidden");
    run.times_out(json!({"read": "b"}), Element, "2 visible elements");
    run.times_out(json!({"click": "button"}), Element, "covered by <div id=\"veil\">");
}

#[test]
fn a_frame_that_hangs_respects_the_timeout_and_spares_the_rest_of_the_page() {
    let (run, site) = visit(vec![
        ("/", html("<input id=top><iframe id=busy src={other}/busy></iframe><iframe id=stalled></iframe>")),
        (
            "/busy",
            html("<input id=inner><script>onmessage = () => { navigator.sendBeacon('/spin'); for (;;); }</script>"),
        ),
        ("/spin", status(204)),
        ("/stalled", hang()),
    ]);
    run.eval("stalled.src = '/stalled'; busy.contentWindow.postMessage('', '*')");
    eventually("the frame spins", || site.count("POST /spin") == 1);
    run.times_out(json!({"fill": {"#inner": "x"}}), Element, "did not answer");
    run.ok(json!({"fill": {"#top": "x"}}));
    assert_eq!(run.read("#top"), "x");
}
