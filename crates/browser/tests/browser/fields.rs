use crate::harness::{page, visit};
use crate::site::html;
use retoma_model::ErrorKind::Element;
use serde_json::json;

const MASKS: &str = r#"<input id=cpf><input id=date><input id=money><input id=keyed><input id=short maxlength=3><script>
  const digits = field => field.value.replace(/\D/g, '');
  const dress = (text, pattern) => { let at = 0; return pattern.replace(/(\D*)9/g, (_, lead) => text[at] ? lead + text[at++] : '') };
  cpf.oninput = () => cpf.value = dress(digits(cpf), '999.999.999-99');
  date.oninput = () => setTimeout(() => date.value = dress(digits(date), '99/99/9999'));
  money.oninput = () => money.value = (digits(money) / 100).toLocaleString('pt-BR', {style: 'currency', currency: 'BRL'});
  let typed = '';
  keyed.oninput = () => keyed.value = dress(typed, '99999-999');
  keyed.onkeypress = e => { e.preventDefault(); if (e.which > 47 && e.which < 58) typed += e.key; keyed.oninput() };
</script>"#;

#[test]
fn fill_replaces_the_content_of_every_kind_of_field() {
    let run = page(
        r#"<label>Razão social <input value=old></label><input id=n type=number><textarea id=t>old</textarea>
        <div id=rich contenteditable>old</div><input id=d type=date><input id=empty value=old><input id=flag>
        <input id=wary readonly onfocus="readOnly = false">
        <script>real = []; onbeforeinput = e => real.push(e.isTrusted)</script>"#,
    );
    let text = "Açaí & \"Cia\" </script> ${1} \\ 😀";
    run.ok(json!({"fill": {
        "label=Razão social": text, "#n": 10.5, "#t": "a\r\nb", "#rich": "não", "#d": "2025-12-31", "#empty": "",
        "#flag": true, "#wary": "in",
    }}));
    let shown = ["label=razão", "#n", "#t", "#rich", "#d", "#empty", "#flag", "#wary"].map(|field| run.read(field));
    assert_eq!(shown, [text, "10.5", "a\nb", "não", "2025-12-31", "", "true", "in"]);
    assert_eq!(run.eval("real.length > 0 && real.every(Boolean)"), true);
}

#[test]
fn masked_fields_end_with_the_value_given() {
    let run = page(MASKS);
    for (field, given, shown) in [
        ("#cpf", "12345678909", "123.456.789-09"),
        ("#cpf", "987.654.321-00", "987.654.321-00"),
        ("#date", "31122025", "31/12/2025"),
        ("#money", "1234.56", "R$\u{a0}1.234,56"),
        ("#money", "0,50", "R$\u{a0}0,50"),
        ("#money", "", "R$\u{a0}0,00"),
        ("#keyed", "01310100", "01310-100"),
    ] {
        run.ok(json!({"fill": {field: given}}));
        assert_eq!(run.read(field), shown);
    }
}

#[test]
fn a_value_that_a_mask_would_change_fails_the_step_without_being_quoted() {
    let run = page(MASKS);
    for (field, given) in [
        ("#money", "100"),
        ("#money", "1234.5"),
        ("#money", "-5,00"),
        ("#money", "1.000"),
        ("#date", "2025-12-31"),
        ("#cpf", "123456789091"),
        ("#short", "abcd"),
    ] {
        assert!(!run.fails(json!({"fill": {field: given}}), Element, "did not keep").text.contains(given));
    }
}

/// As React does it: the node's `value` setter is tracked, and an `input` event counts only if the tracker is behind.
#[test]
fn controlled_fields_reach_the_state_or_fail() {
    let run = page(
        r#"<input id=who><input id=day type=date><input id=frozen><script>state = {who: '', day: '', frozen: 'fixed'};
        const native = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value');
        for (const field of [who, day, frozen]) {
          let tracked = '';
          Object.defineProperty(field, 'value', {get: native.get, set(value) { native.set.call(this, tracked = value) }});
          field.oninput = () => {
            if (field.value !== tracked && field !== frozen) state[field.id] = field.value;
            queueMicrotask(() => field.value = state[field.id]);
          };
        }</script>"#,
    );
    run.ok(json!({"fill": {"#who": "João", "#day": "2025-01-02"}}));
    run.fails(json!({"fill": {"#frozen": "other"}}), Element, "did not keep");
    run.fails(json!({"fill": {"#day": "02/01/2025"}}), Element, "standard form");
    assert_eq!(run.eval("[state.who, state.frozen]"), json!(["João", "fixed"]));
}

#[test]
fn a_field_that_is_wiped_on_leaving_fails_the_step() {
    let run = page(r#"<input id=a onblur="value = ''"><input id=b>"#);
    run.fails(json!({"fill": {"#a": "1", "#b": "2"}}), Element, "`#a`: the page changed its value");
}

#[test]
fn filling_rides_out_a_postback_between_fields() {
    let (run, _site) = visit(vec![
        ("/", html(r#"<input id=a onchange="setTimeout(() => location = '/again')"><input id=b>"#)),
        ("/again", html("<h1>again</h1><input id=a value=1><input id=b>").slow()),
    ]);
    run.ok(json!({"fill": {"#a": "1", "#b": "2"}}));
    assert_eq!([run.read("h1"), run.read("#b")], ["again", "2"]);
}

#[test]
fn a_password_is_marked_and_never_typed_elsewhere() {
    let run = page(
        r#"<input id=user><input id=pw type=password><input id=chat><script>
        pw.addEventListener('focus', () => setTimeout(() => chat.focus()), {once: true})</script>"#,
    );
    run.ok(json!({"fill": {"#user": "ana", "#pw": "Canary-1"}}));
    assert_eq!(run.eval("[pw.value, chat.value]"), json!(["Canary-1", ""]));
    let marked = run.marked.lock().unwrap();
    assert!(!marked.is_empty() && marked.iter().all(|value| value == "Canary-1"), "{marked:?}");
}

#[test]
fn a_page_that_waits_for_keyup_sees_the_whole_value() {
    let run = page("<input id=cep onkeyup='street.value = value'><input id=street>");
    for value in ["01310100", "7", "São João 😀"] {
        run.ok(json!({"fill": {"#cep": value}}));
        assert_eq!([run.read("#cep"), run.read("#street")], [value, value]);
    }
}

#[test]
fn fill_refuses_what_cannot_be_typed() {
    let run = page("<form onsubmit='sent = true'><input id=line></form><p id=p>text</p><input id=fixed readonly>");
    assert!(run.fails(json!({"fill": {"#p": "x"}}), Element, "<p id=\"p\">, not a text field").permanent);
    run.fails(json!({"fill": {"#line": "\n"}}), Element, "line break");
    run.times_out(json!({"fill": {"#fixed": "x"}}), Element, "read-only");
    assert_eq!(run.eval("window.sent"), json!(null));
}

#[test]
fn select_waits_for_its_option_and_takes_text_or_value() {
    let run = page(
        r#"<label>UF <select id=uf onchange="setTimeout(() => city.add(new Option('Niterói', 33)), 100)">
        <option>-<option value=rj>Rio de Janeiro</select></label><select id=city><option>-</select>
        <select id=many multiple><option selected>a<option>b<option>c</select>
        <select id=stubborn onchange="selectedIndex = 0"><option>a<option>b</select>"#,
    );
    run.ok(json!({"select": {"label=UF": "Rio de Janeiro", "#city": 33, "#many": ["b", "c"]}}));
    assert_eq!(
        [run.eval("uf.value"), run.read("#city"), run.read("#many")],
        [json!("rj"), json!("Niterói"), json!(["b", "c"])]
    );
    assert!(
        !run.times_out(json!({"select": {"#uf": "Canary"}}), Element, "none of its 2 options").text.contains("Canary")
    );
    run.fails(json!({"select": {"#stubborn": "b"}}), Element, "another option");
}

#[test]
fn check_clicks_only_when_needed_and_makes_sure() {
    let run = page(
        r#"<input id=plain type=checkbox onclick="clicks++"><input id=styled type=checkbox hidden><label for=styled>Agree</label>
        <input id=stuck type=checkbox onclick="return false"><script>clicks = 0</script>"#,
    );
    for step in [json!({"check": "#plain"}), json!({"check": "#plain"}), json!({"check": "label=Agree"})] {
        run.ok(step);
    }
    assert_eq!(run.eval("[plain.checked, clicks, styled.checked]"), json!([true, 1, true]));
    run.ok(json!({"uncheck": "#plain"}));
    assert_eq!(run.read("#plain"), false);
    run.times_out(json!({"check": "#stuck"}), Element, "did not change");
}
