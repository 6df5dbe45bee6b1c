//! The engine's shortcuts give what JavaScript gives, one item at a time.

use crate::support::Sandbox;
use serde_json::{Value, json};

const OPERANDS: &str = "0 1 2.5 10 '' '1' 'a' '01' true false null undefined index vars.none vars.zero vars.big vars.text vars.digits \
    vars.spaced vars.list vars.list.length vars.list[1] vars.list[9] vars.map vars.map.a vars.map.none vars.none?.a vars.map[vars.text] \
    vars.text.length vars.map.toString vars.map[2] message.price";
const OPERATORS: [&str; 15] = ["+", "-", "*", "/", "%", "==", "===", "!=", "!==", "<", "<=", ">", ">=", "&&", "||"];

fn create_expression(random: &mut fastrand::Rng, depth: usize) -> String {
    let operands: Vec<_> = OPERANDS.split(' ').collect();
    let shape = if depth == 0 { 0 } else { random.usize(..8) };
    let (operator, operand) = (random.choice(OPERATORS).unwrap(), random.choice(operands).unwrap());
    let mut create_inner = || create_expression(random, depth - 1);
    match shape {
        0 => operand.into(),
        1 => format!("!({})", create_inner()),
        2 => format!("-({})", create_inner()),
        3 => format!("(({}) ?? ({}))", create_inner(), create_inner()),
        4 => format!("({} ? {} : {})", create_inner(), create_inner(), create_inner()),
        _ => format!("{} {operator} {}", create_inner(), create_inner()),
    }
}

#[test]
fn random_expressions_have_their_values_in_javascript() {
    let mut random = fastrand::Rng::with_seed(1);
    let expressions: Vec<_> = (0..1500).map(|_| create_expression(&mut random, 2)).collect();
    let vars = r#"{"zero": -0, "big": 12345678901234567890, "text": "é😀", "digits": "2", "spaced": " 2 ", "list": [1.50, "x"],
        "map": {"a": 1e2, "2": null, "é😀": "found"}}"#;
    let evaluate = |prefix: &str| {
        let create_step = |(index, expression)| {
            let value = json!({"index": index, "value": format!("{{{{ {prefix}({expression}) }}}}")});
            json!({"append": {"results": value}, "on_error": {"limit": 1, "at_limit": "next"}})
        };
        let steps: Vec<_> = expressions.iter().enumerate().map(create_step).collect();
        let steps = json!([{"for_each": {"items": [{"price": 0.1}], "steps": steps}}]);
        let flow = format!(r#"{{"limits": {{"exceptions": 10000}}, "vars": {vars}, "steps": {steps}}}"#);
        Sandbox::new().run(&flow).expect(0, &[]).json()["vars"]["results"].as_array().unwrap().clone()
    };
    // A call is always left to JavaScript.
    let (native, expected) = (evaluate(""), evaluate("(value => value)"));
    assert!(expected.len() > 1000, "only {} expressions have a value", expected.len());
    for (native, expected) in native.iter().zip(&expected) {
        let index = native["index"].as_u64().min(expected["index"].as_u64()).unwrap();
        assert_eq!(native.to_string(), expected.to_string(), "{}", expressions[index as usize]);
    }
    assert_eq!(native.len(), expected.len());
}

#[test]
fn a_script_that_runs_ahead_sees_the_variables_of_its_turn() {
    let flow = r#"vars: {rate: 1, seen: []}
steps:
  - script: "return Array.from({length: 600}, (_, index) => index)"
  - for_each:
      items: "{{ message }}"
      collect: true
      keep_going: true
      steps:
        - script: "if (message == 450) throw new Error('bad row'); return [message, index, vars.item * vars.rate, vars.seen.length]"
          on_error: {limit: 1}
        - {if: "index == 200", set: {rate: 2}}
        - {if: "index == 400", append: {seen: 1}}
  - message: "{{ message.results }}""#;
    let result = Sandbox::new().run(flow).expect(4, &["bad row"]).json();
    let create_row = |index: u64| json!([index, index, index * (1 + u64::from(index > 200)), u64::from(index > 400)]);
    let rows: Vec<_> = result["output"].as_array().unwrap().iter().filter(|row| row.is_array()).cloned().collect();
    assert_eq!(rows, (0..600).filter(|index| *index != 450).map(create_row).collect::<Vec<_>>());
}

#[test]
fn a_map_that_gains_a_key_for_each_row_survives_kills() {
    let (sandbox, api) = (Sandbox::new(), retoma_testkit::Upstream::start());
    api.on("/a", [retoma_testkit::Reply::status(200)]);
    let flow = r#"steps:
  - script: "bm.done('', {totals: Object.fromEntries(Array.from({length: 500}, (_, index) => ['k' + index, 0]))})"
  - script: "return Array.from({length: 120}, (_, index) => index)"
  - for_each:
      items: "{{ message }}"
      steps:
        - script: "vars.totals.k0++; vars.totals['new' + message] = index; bm.done('', {totals: vars.totals})"
        - http: {method: PUT, url: "{api}/a"}
  - message: "{totals}""#;
    sandbox.write("flow.yaml", crate::using(&api, flow));
    let mut next_kill = 0;
    let is_due = || (api.calls().len() > next_kill + 25).then(|| next_kill = api.calls().len()).is_some();
    assert!(sandbox.run_under_kills(&["run", "flow.yaml"], is_due).1 > 0);
    let old = (0..500).map(|index| (format!("k{index}"), if index == 0 { 120 } else { 0 }));
    let expected: Value = old.chain((0..120).map(|index| (format!("new{index}"), index))).collect();
    let run = sandbox.retoma(&["show", &sandbox.last_run(), "--json"]).json();
    assert_eq!(run["output"].to_string(), expected.to_string());
}

#[test]
fn a_sensitive_script_marks_the_key_that_it_sets_in_a_large_map() {
    let flow = r#"steps:
  - script: "bm.done({m: Object.fromEntries(Array.from({length: 500}, (_, index) => ['key' + index, 'value']))})"
  - {script: "vars.m.token = 'hunter2-' + 'secret'; bm.done({m: vars.m})", sensitive: true}
  - log: token is {m.token}"#;
    let output = Sandbox::new().run(flow);
    assert!(!output.expect(0, &["token is •••"]).stdout.contains("hunter2-secret"));
}

#[test]
fn a_string_that_doubles_meets_the_memory_limit() {
    let flow = "{vars: {s: a}, steps: [while: {when: 'true', max: 26, steps: [set: {s: '{{ vars.s + vars.s }}'}]}]}";
    Sandbox::new().env("RETOMA_MAX_SCRIPT_MIB", 8).run(flow).expect(1, &["RETOMA_MAX_SCRIPT_MIB"]);
}

#[test]
fn decimals_that_scripts_collect_keep_their_digits() {
    let flow = r#"vars: {list: [], copy: [], map: {}}
steps:
  - for_each:
      items: ["10.20", "0.12345678901234567890", "3.00"]
      steps:
        - script: |
            vars.list.push(decimal(message));
            vars.map['k' + index] = decimal(message);
            bm.done({list: vars.list, copy: [...vars.copy, decimal(message)], map: vars.map});
  - script: "bm.done({list: vars.list, map: vars.map})"
  - log: "{list} {copy} {map}""#;
    let (list, map) = ("[10.20,0.12345678901234567890,3.00]", r#"{"k0":10.20,"k1":0.12345678901234567890,"k2":3.00}"#);
    Sandbox::new().run(flow).expect(0, &[&format!("{list} {list} {map}")]);
}
