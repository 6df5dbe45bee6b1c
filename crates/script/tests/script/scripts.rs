//! What a script sees, and what it can ask for.

use crate::support::*;
use retoma_model::{ErrorKind, Scope, ScriptJump, VarChange};
use serde_json::{Value, json};

trials![
    each_script_of_a_chain_gets_the_last_output,
    a_chain_stops_at_a_failure_a_jump_a_variable_or_a_slow_script,
    a_failed_item_is_added_to_a_list_and_logged,
    a_report_is_built_from_system_variables,
    variables_are_found_by_any_name,
    done_keeps_the_last_value_as_it_was_at_the_call,
    the_last_jump_is_taken_once_the_script_ends,
    everyday_sloppy_javascript_works,
    nothing_survives_to_the_next_step,
    random_numbers_differ_between_steps,
    big_integers_are_exact,
    a_large_message_goes_in_and_out_whole,
    values_come_out_as_json,
    what_json_cannot_hold_is_refused_with_its_path,
    a_throw_has_its_text_and_line,
    a_throw_can_give_a_code_and_a_body,
    logs_survive_an_error,
];

async fn each_script_of_a_chain_gets_the_last_output() {
    let count = "message.n += 1; return message;";
    let jobs =
        [count, "message.n = 100; console.log('unreturned');", count, "return null", "return [message]"].map(job);
    let ran = run_chain(&jobs, message(json!({"n": 0}))).await;
    let outputs: Vec<_> =
        ran.iter().map(|ran| ran.result.clone().unwrap().returned.map(|data| data.to_string())).collect();
    let expected = [Some(r#"{"n":1}"#), None, Some(r#"{"n":2}"#), Some("null"), Some("[null]")];
    assert_eq!(outputs.iter().map(Option::as_deref).collect::<Vec<_>>(), expected);
    assert_eq!(ran.iter().map(|ran| ran.logs.len()).collect::<Vec<_>>(), [0, 1, 0, 0, 0]);
}

async fn a_chain_stops_at_a_failure_a_jump_a_variable_or_a_slow_script() {
    let slow = "for (const end = Date.now() + 20; Date.now() < end;);";
    for first in ["throw 1", "goto('a')", "terminate()", "bm.done('', {a: 1})", slow] {
        assert_eq!(SCRIPTS.run("test", &[job(first), job("")], &Scope::default(), None).await.len(), 1, "{first}");
    }
}

async fn a_failed_item_is_added_to_a_list_and_logged() {
    let source = "const item = bm.get('{item_atual}');
        const falhas = bm.get('{falhas}', []);
        falhas.push(item);
        bm.bmLog('[FALHA] Item ' + item + ' não processado');
        bm.done('registrou', {
        '{falhas}': falhas
        });
        // Continua normalmente para a próxima etapa do loop";
    let first = run(source, &vars(json!({"item_atual": 7}))).await;
    assert_eq!(first.logs, ["[FALHA] Item 7 não processado"]);
    let first = first.result.unwrap();
    assert_eq!((first.label.as_deref(), first.returned), (Some("registrou"), None));
    assert_eq!(first.vars, [("falhas".into(), VarChange::Set(json!([7]).into()))]);
    let second = output(source, &vars(json!({"item_atual": 8, "falhas": [7]}))).await;
    assert_eq!(second.vars, [("falhas".into(), VarChange::Grow(vec![json!(8)]))]);
}

async fn a_report_is_built_from_system_variables() {
    let source = r"const relatorio =
        'Processo ' + bm.get('{processName}') + ' falhou na etapa ' + bm.get('{errorStep}') + '.\n' +
        'Erro: ' + bm.get('{errorDescription}') + '\n' +
        'Último item processado: ' + bm.get('{item_atual}', 'nenhum');
        bm.done('preparou', { '{relatorio_erro}': relatorio });";
    let scope = vars(json!({"processName": "P", "errorStep": "E", "errorDescription": "D"}));
    let report = json!("Processo P falhou na etapa E.\nErro: D\nÚltimo item processado: nenhum");
    assert_eq!(output(source, &scope).await.vars, [("relatorio_erro".into(), VarChange::Set(report.into()))]);
}

async fn variables_are_found_by_any_name() {
    let scope = vars(json!({"alpha": 1, "nothing": null, "__proto__": 2}));
    let source = "return [bm.get('al' + 'pha'), bm.get('nothing', 5), bm.get('toString', 6), {...vars}]";
    assert_eq!(returned(source, &scope).await, json!([1, null, 6, {"alpha": 1, "nothing": null, "__proto__": 2}]));
}

async fn done_keeps_the_last_value_as_it_was_at_the_call() {
    let source =
        "bm.done('a', {x: 1}); const y = [1]; bm.done({'{x}': 2, y}); y.push(2); vars.z = 3; return bm.get('x')";
    let output = output(source, &Scope::default()).await;
    let set = |name: &str, value: Value| (name.to_owned(), VarChange::Set(value.into()));
    assert_eq!(output.vars, [set("x", json!(2)), set("y", json!([1]))]);
    assert_eq!((output.label.as_deref(), output.returned), (Some("a"), Some(json!(2).into())));
}

async fn the_last_jump_is_taken_once_the_script_ends() {
    for (source, jump) in [
        ("terminate(); goto('end'); return 1", ScriptJump::Goto("end".into())),
        ("terminate('enough'); return 1", ScriptJump::Terminate(Some("enough".into()))),
        ("terminate(); return 1", ScriptJump::Terminate(None)),
    ] {
        let output = output(source, &Scope::default()).await;
        assert_eq!((output.jump, output.returned), (Some(jump), Some(json!(1).into())));
    }
}

async fn everyday_sloppy_javascript_works() {
    let source = "sum = 0; for (i = 1; i < 4; i++) sum += i; const e = new Error('x'); e.name = 'Mine';
        const message = 1, error = 2, decimal = 3; let index = 4; input = 5; var run = 6;
        return [sum, e.name, message, error, decimal, index, input, run, typeof attempt]";
    assert_eq!(returned(source, &message(json!({}))).await, json!([6, "Mine", 1, 2, 3, 4, 5, 6, "undefined"]));
}

async fn nothing_survives_to_the_next_step() {
    let spoil = "leak = 1; Object.prototype.leak = 1; Array.prototype.push = null; decimal(1).constructor.prototype.x = 1;
        Error.prepareStackTrace = () => 'x'; Math.random.x = 1; delete Math.random; bm.get = null; Object.freeze(globalThis);";
    let look = "return [typeof leak, {}.leak, [].push(1), decimal(1).x, new Error().stack == 'x', Math.random.x, bm.get('a', 2)]";
    let ran = run_chain(&[job(spoil), job(look)], Scope::default()).await;
    let seen = ran[1].result.clone().unwrap().returned.unwrap();
    assert_eq!(*seen, json!(["undefined", null, 1, null, false, null, 2]));
}

async fn random_numbers_differ_between_steps() {
    let ran = run_chain(&vec![job("return Math.random()"); 20], Scope::default()).await;
    let numbers = ran.into_iter().map(|ran| ran.result.unwrap().returned.unwrap().to_string());
    assert_eq!(numbers.collect::<std::collections::HashSet<_>>().len(), 20);
}

async fn big_integers_are_exact() {
    let json = r#"{"id":7615917337495251231,"list":[-9007199254740992,9007199254740991,123456789012345678901234567890],"text":"\"7615917337495251231,\\","part":0.30000000000000004}"#;
    let scope = message(serde_json::from_str(json).unwrap());
    assert_eq!(returned("return {...message}", &scope).await.to_string(), json);
    assert_eq!(returned("return JSON.stringify(message)", &scope).await, json);
    let types = returned("return [message.id, ...message.list, message.text].map(x => typeof x)", &scope).await;
    assert_eq!(types, json!(["bigint", "bigint", "number", "bigint", "string"]));
    assert_eq!(returned("return message + 1n", &message(json!(u64::MAX - 1))).await, json!(u64::MAX));
}

async fn a_large_message_goes_in_and_out_whole() {
    let rows: Value = (0..20_000).map(|id| json!({"id": id, "name": "João \"😀\"\n\u{0}", "due": 1.5})).collect();
    assert_eq!(returned("return message", &message(rows.clone())).await, rows);
}

async fn values_come_out_as_json() {
    assert_values(&[
        ("({a: undefined, f() {}, b: [undefined], 1: -0, e: 1e21})", r#"{"1":0,"b":[null],"e":1e+21}"#),
        ("new Date(0)", r#""1970-01-01T00:00:00.000Z""#),
        ("new (class { x = 1; get y() { return 2 } })", r#"{"x":1}"#),
        ("Object.assign(new RangeError('far'), {code: 7})", r#"{"name":"RangeError","message":"far","code":7}"#),
        ("'a1'.match(/\\d/)", r#"["1"]"#),
        ("Array(2).fill({})", "[{},{}]"),
    ])
    .await;
}

async fn what_json_cannot_hold_is_refused_with_its_path() {
    assert_refusals(&[
        ("return {rows: [{total: 0 / 0}]}", "`rows[0].total` in the returned value is NaN"),
        ("const a = {}; a.self = a; return a", "`self` in the returned value is a circular reference"),
        ("return ['😀'.slice(0, 1)]", "lone surrogate"),
        ("return {['\\ud800']: 1}", "lone surrogate"),
        ("return (async () => 1)()", "a Promise"),
        ("Promise.resolve().then(() => goto('a'))", "cannot wait"),
        ("return {seen: new Set([1])}", "a Set"),
        ("return () => 1", "a Function"),
        ("bm.done('', {total: 1 / 0})", "the variable `total` is Infinity"),
        ("bm.done('', 'total')", "bm.done takes"),
        ("goto()", "goto needs"),
    ])
    .await;
}

async fn a_throw_has_its_text_and_line() {
    for (source, text, line) in [
        ("\nthrow new Error('two\\nlines')", r"Error: two\nlines", 2),
        ("async function main() {\n  throw new Error('unawaited');\n}\nmain()", "Error: unawaited", 2),
        ("\n\nthrow 'plain'", "plain", 3),
        ("\nthrow {reason: 1}", r#"{"reason":1}"#, 2),
        ("function f() {\n  null.x;\n}\nf()", "TypeError: cannot read property 'x' of null", 2),
        ("\ndecimal(1).div(0)", "RangeError: division by zero", 2),
        ("\nthrow new Proxy({}, {get() { throw 1 }})", "an error without a text", 2),
        ("1;\nlet let = ;\n2", "SyntaxError: 'let' is not a valid lexical identifier", 2),
    ] {
        let failure = failure(source).await;
        assert_eq!((failure.kind, failure.text.as_str(), failure.line), (ErrorKind::Script, text, Some(line)));
    }
}

async fn a_throw_can_give_a_code_and_a_body() {
    let failure = failure("throw {message: 'refused', code: 422, body: {field: 'cpf'}}").await;
    assert_eq!((failure.text.as_str(), failure.code, failure.body), ("refused", json!(422), json!({"field": "cpf"})));
}

async fn logs_survive_an_error() {
    let source =
        "const a = {}; a.a = a; console.log('a', 1n, {b: [2]}, undefined, a, '\\ud800', new Error('e')); throw 1";
    assert_eq!(run(source, &Scope::default()).await.logs, [r#"a 1 {"b":[2]} undefined [object Object] � Error: e"#]);
}
