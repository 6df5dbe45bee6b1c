//! Large lists and maps, and other values that are fetched only when read.

use crate::support::*;
use retoma_model::{Scope, VarChange};
use serde_json::{Value, json};

fn numbers() -> Value {
    (0..40).collect()
}

trials![
    values_that_are_not_read_are_not_loaded,
    a_long_list_behaves_as_an_array,
    only_a_list_that_was_just_added_to_grows,
    a_large_map_behaves_as_an_object,
    only_the_changed_entries_of_a_large_map_come_back,
    json_is_read_as_javascript_reads_it,
];

async fn values_that_are_not_read_are_not_loaded() {
    // Loading either would pass the memory limit.
    let huge = retoma_model::Data::from(Value::Array(vec![json!("a".repeat(1 << 20)); 130]));
    let scope = Scope { simulation: None, names: vec![("message", huge.clone())], vars: vec![("l".into(), huge)] };
    let source = "const l = bm.get('{l}', []); l.push('x'); bm.done('', {'{l}': l}); return vars.l.length // message";
    let output = output(source, &scope).await;
    assert_eq!(output.vars, [("l".into(), VarChange::Grow(vec![json!("x")]))]);
    assert_eq!(output.returned, Some(json!(131).into()));
}

async fn a_long_list_behaves_as_an_array() {
    for usage in [
        "return [Array.isArray(l), l instanceof Array, l.push(1, 2), l.length, l[41], l.push(3), l]",
        "return [...l, ...l.map(x => x * 2), l.at(-1), l.includes(3)]",
        "l.push(9); return JSON.stringify({l})",
        "return [0].concat(l)",
        "return Object.keys(l)",
        "return 3 in l",
        "l.length = 2; return l",
        "delete l[0]; return l",
        "l[0] = 'x'; return l",
        "l.sort((a, b) => b - a); return l",
        "Array.prototype.push.call(l, 5); return l",
        "const other = []; l.push.call(other, 1); return [other, l.length]",
        "Object.freeze(l); return [Object.isFrozen(l), l]",
        "const keys = []; for (const key in l) keys.push(key); return keys",
    ] {
        let lazy = returned(&format!("const l = bm.get('l'); {usage}"), &vars(json!({"l": numbers()}))).await;
        assert_eq!(lazy, returned(&format!("const l = message; {usage}"), &message(numbers())).await, "{usage}");
    }
}

async fn only_a_list_that_was_just_added_to_grows() {
    let scope = vars(json!({"l": numbers(), "short": [1]}));
    let set = |value: Value| VarChange::Set(value.into());
    for (source, change) in [
        ("bm.done('', {l: [...vars.l, 'x']})", VarChange::Grow(vec![json!("x")])),
        ("vars.l.push(vars.l[3]); bm.done('', {l: vars.l})", VarChange::Grow(vec![json!(3)])),
        ("vars.l.shift(); vars.l.push(40); bm.done('', {l: vars.l})", set((1..=40).collect())),
        ("vars.l.push(40); bm.done('', {other: vars.l})", set((0..=40).collect())),
        ("bm.done('', {short: [vars.short[0] + 11, 3]})", set(json!([12, 3]))),
    ] {
        assert_eq!(output(source, &scope).await.vars[0].1, change, "{source}");
    }
}

fn create_map() -> Value {
    (0..500).map(|index| (format!("k{index}"), json!({"rate": index}))).collect()
}

async fn a_large_map_behaves_as_an_object() {
    for usage in [
        "return [m.k7, m.none, m['😀'[0]], 'k7' in m, 'none' in m, 'toString' in m, Object.hasOwn(m, 'k7'), m.hasOwnProperty('x')]",
        "m.k7.rate++; m.added = 1; return [m.k7 === m.k7, m]",
        "m.late; m.early = 1; m.late = 2; return Object.keys(m).slice(-3)",
        "delete m.k0; return Object.entries(m)[0]",
        "m.k1 = undefined; return ['k1' in m, {...m}]",
        "let sum = 0; for (let index = 0; index < 500; index++) sum += m['k' + index].rate++; return [sum, m]",
        "const child = Object.create(m); child.k1 = 5; return [child.k1, child.k2, m.k1]",
        "Object.freeze(m); m.k1 = 1; return m.k1",
        "return JSON.stringify(m)",
    ] {
        let scope = vars(json!({"m": create_map()}));
        let plain = returned(&format!("const m = JSON.parse(JSON.stringify(vars.m)); {usage}"), &scope).await;
        assert_eq!(
            returned(&format!("const m = vars.m; {usage}"), &scope).await.to_string(),
            plain.to_string(),
            "{usage}"
        );
    }
}

async fn only_the_changed_entries_of_a_large_map_come_back() {
    let scope = vars(json!({"m": create_map()}));
    let merge = |entries: Value| VarChange::Merge(entries.as_object().unwrap().clone());
    let mut without_first = create_map();
    without_first.as_object_mut().unwrap().shift_remove("k0");
    for (source, change) in [
        ("vars.m.added = 1", merge(json!({"added": 1}))),
        ("vars.m.k3.rate += 10", merge(json!({"k3": {"rate": 13}}))),
        ("delete vars.m.k0", VarChange::Set(without_first.clone().into())),
        ("vars.m.k0 = undefined", VarChange::Set(without_first.into())),
    ] {
        assert_eq!(
            output(&format!("{source}; bm.done('', {{m: vars.m}})"), &scope).await.vars[0].1,
            change,
            "{source}"
        );
    }
}

async fn json_is_read_as_javascript_reads_it() {
    let keys: String = (0..200).map(|index| format!(r#""k{index}": {{"k{}": [{index}]}}, "#, index + 64)).collect();
    let json = format!(
        r#"{{ {keys} "": [ ], "2": {{ }}, "1": [null,true , false], "__proto__": {{"a": 1}}, "é": "Ã©", "Ã©": "é😀\u00e3\ud83d\ude00\"\\",
        "a\"\n": "", "a": 1, "a": 2, "numbers": [0, -0, -1, 2147483648, 1.50, 1e2, -1E-2, 9007199254740991], "b": ",:]}}" }}"#
    );
    let data = retoma_model::Data::from_json(json.clone()).unwrap();
    let scope = Scope { names: vec![("message", data), ("input", json!(json).into())], ..Scope::default() };
    let source = "return [message, JSON.stringify(message), Object.is(message.numbers[1], -0)]";
    let expected = returned(&format!("message = JSON.parse(input); {source}"), &scope).await;
    assert_eq!(returned(source, &scope).await.to_string(), expected.to_string());
    assert_eq!(expected[0].to_string(), expected[1].as_str().unwrap());
}
