//! Flows that are wrong, or odd, or hostile: each gets a clear error with its place, or compiles as a clean one does.

use crate::random_flow::RandomFlow;
use crate::support::{Directory, assert_says, compile};
use retoma_flow::{Compiled, Kind, Severity};
use retoma_script::Scripts;

trials!(
    each_mistake_is_named,
    forbidden_jumps_are_refused,
    all_mistakes_come_at_once_with_their_lines,
    a_mistake_in_a_called_flow_names_that_file,
    files_from_other_editors_compile_alike,
    files_that_cannot_be_read_say_why,
    depth_is_limited,
    aliases_work_and_cannot_explode,
    damaged_flows_never_panic,
);

fn errors(compiled: &Compiled) -> Vec<String> {
    let errors = compiled.diagnostics.iter().filter(|problem| problem.severity == Severity::Error);
    errors.map(|error| error.render(&compiled.program.sources, false)).collect()
}

#[track_caller]
fn assert_refused(flow: &str, words: &str) {
    let errors = errors(&compile(flow, "steps: []"));
    assert_eq!(errors.len(), 1, "{}\n{}", &flow[..flow.len().min(500)], errors.join("\n"));
    assert_says(&errors[0], &[words, "flow.yaml:"]);
}

async fn each_mistake_is_named(_: &Scripts) {
    for (flow, words) in [
        ("", "the flow must be a map"),
        ("- log: x", "put the list under `steps:`"),
        ("steps:\n  log: x", "start each entry with `- `"),
        ("name:\u{a0}x\nsteps: []", "line 1 has a no-break space"),
        ("steps:\n  - read: \"C:\\Users\"", "use single ones"),
        ("steps:\n  - browser: {click: #save}", "`#` starts a comment"),
        ("name: x", "the flow needs `steps`"),
        ("stpes: []", "did you mean `steps`?"),
        ("steps: []\nsteps: []", "written twice"),
        ("steps: []\n---\nsteps: []", "second YAML document"),
        ("steps:\n\t- log: x", "indent with spaces"),
        ("steps:\n  - log: {{ message }}", "needs quotes"),
        ("steps:\n  - http: {base}/orders", "needs quotes"),
        ("steps: []\ndetours: {a: {steps: []}}", "needs `then`"),
        ("steps: []\nlimits: {actions: -1}", "at least 0"),
        ("steps: []\nalerts: {to: nobody}", "mail addresses"),
        ("steps: []\ntriggers: {webhook: {}}", "either `secret`, `signature` or `public: true`"),
    ] {
        assert_refused(flow, words);
    }
    for (step, words) in [
        ("log", "a step must be a map"),
        ("{id: a}", "has no kind"),
        ("{htpp: x}", "did you mean `http`?"),
        ("{log: x, wait: 1s}", "both `log` and `wait`"),
        ("{id: a, log: x}, {id: a, log: x}", "used twice"),
        ("{http: 'https://a.test', method: POST}", "`method` belongs to `http`"),
        ("{http: {url: 'https://a.test', timeout: 5s}}", "`timeout` belongs to a step"),
        ("{log: x, goto: a}", "`then: {goto: id}`"),
        ("{log: x, else: []}", "use a `decision`"),
        ("{log: x, on_error: {limit: '2'}}", "remove the quotes"),
        ("{log: x, if: vars.state = 'paid'}", "compare with `==`"),
        ("{script: 'await fetch(1)'}", "cannot `await`"),
        ("{wait: 5}", "has no unit"),
        ("{log: x, timeout: soon}", "not a duration"),
        ("{log: '{{ 1 + }}'}", "not a JavaScript expression"),
        ("{log: '{{ message'}", "has no `}}`"),
        ("{log: x, if: \"'{state}' == 'paid'\"}", "placeholder in quotes"),
        ("{script: 'return (;'}", "syntax error"),
        ("{http: {url: 'https://a.test', methd: GET}}", "did you mean `method`?"),
        ("{http: 'https://a.test', gate: erp}", "no gate `erp`"),
        ("{log: x, on_error: {mode: totl, each: next}}", "did you mean `total`?"),
        ("{log: x, on_error: {mode: total}}", "needs `each`"),
        ("{log: x, on_error: {each: next}}", "refused in `sequential`"),
        ("{log: x, on_error: {at_limit: retry}}", "`at_limit` must be"),
        ("{log: x, then: fail}", "`then` must be"),
        ("{retry: {}}", "needs `on_process`"),
        ("{retry: {max_attempts: 0, on_process: []}}", "`max_attempts` must be at least 1"),
        ("{retry: {on_process: []}, effect: write}", "put them in a `block`"),
        ("{for_each: {steps: []}}", "either `items` or `rows`"),
        ("{for_each: {items: [], concurrency: 5000, steps: []}}", "at most 1000"),
        ("{log: x, finally: []}", "only a `block` has `finally`"),
        ("{block: [], verify: {steps: [], found: true}}", "`effect: write`"),
    ] {
        assert_refused(&format!("steps: [{step}]"), words);
    }
}

async fn forbidden_jumps_are_refused(_: &Scripts) {
    let detours = "detours: {mend: {steps: [{id: mending, log: x}], then: next_item}}";
    let verify =
        |jump: &str| format!("{{http: 'https://a.test', verify: {{found: true, steps: [{{log: x, then: {jump}}}]}}}}");
    let concurrent =
        |jump: &str| format!("{{for_each: {{items: [], concurrency: 2, steps: [{{log: x, then: {jump}}}]}}}}");
    for (steps, words) in [
        ("{log: x, then: {goto: mned}}", "did you mean `mend`?"),
        ("{log: x, then: {goto: mending}}", "inside the detour `mend`"),
        ("{log: x, then: {goto: mend}}", "when entered from this step"),
        ("{log: x, then: break}", "needs a loop"),
        ("{log: x, then: retry}", "only in a detour"),
        ("{log: x, then: {goto: a}}, {while: {when: true, steps: [{id: a, log: x}]}}", "cannot enter"),
        ("{retry: {on_process: [{id: a, log: x}], on_exception: [{log: x, then: {goto: a}}]}}", "cannot enter"),
        ("{block: [], finally: [{log: x, then: finish}]}", "no jump may leave `finally`"),
        (&verify("finish"), "no jump may leave `verify`"),
        (&verify("terminate"), "no jump may leave `verify`"),
        (&verify("{goto: mend}"), "no jump may leave `verify`"),
        (&concurrent("break"), "has `concurrency`"),
        (&concurrent("finish"), "has `concurrency`"),
    ] {
        assert_refused(&format!("steps: [{steps}]\n{detours}"), words);
    }
    assert_refused("steps: []\ndetours: {a: {steps: [], then: {goto: a}}}", "can reach itself");
    let ring = "{a: {steps: [], then: {goto: b}}, b: {steps: [], then: {goto: c}}, c: {steps: [], then: {goto: b}}}";
    assert_refused(&format!("steps: []\ndetours: {ring}"), "the detour `b` can reach itself");
}

async fn all_mistakes_come_at_once_with_their_lines(_: &Scripts) {
    let flow = "\
nmae: ação
steps:
  - id: first
    script: |
      const fine = 1;
      const broken = ;
  - wait: 3
    then: {goto: frist}
";
    let Compiled { program, diagnostics } = compile(flow, "");
    let places: Vec<_> = diagnostics.iter().map(|problem| program.sources[0].position(problem.span.start)).collect();
    assert_eq!(places, [(1, 1), (6, 7), (7, 11), (8, 18)]);
}

async fn a_mistake_in_a_called_flow_names_that_file(_: &Scripts) {
    let caller = "steps: [{call: part.yaml}]";
    assert_says(&errors(&compile(caller, "steps:\n  - wait: 3")).concat(), &["part.yaml:2:11"]);
    assert_says(&errors(&compile(caller, caller)).concat(), &["leads back to its own flow"]);
    let missing = retoma_host::load(&Directory::new().file("flow.yaml", caller), &[]).unwrap();
    assert_says(&errors(&missing).concat(), &["cannot read", "part.yaml", "flow.yaml:1:16"]);
}

async fn files_from_other_editors_compile_alike(_: &Scripts) {
    let clean = "name: emissão\nsteps:\n  - script: |\n      let a;\n      return a;\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let json = "{\n\t\"name\": \"emiss\\u00e3o\",\n\t\"steps\": [\n\t\t{\"script\":\"let a;\\nreturn a;\\n\"}\n\t]\n}";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [clean.into(), windows.clone().into(), json.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let compiled = retoma_host::load(&Directory::new().file("flow.yaml", bytes), &[]).unwrap();
        assert_eq!((errors(&compiled), &**compiled.program.name()), (Vec::new(), "emissão"));
        assert!(
            matches!(&compiled.program.steps[0].kind, Kind::Script(script) if &*script.source == "let a;\nreturn a;\n")
        );
    }
    let emoji = compile(r#"{"name": "\ud83d\ude00\/", "steps": []}"#, "");
    assert_eq!((errors(&emoji), &**emoji.program.name()), (Vec::new(), "😀/"));
    assert_says(&errors(&compile("steps:\r\n  - log: é\r\n  - wait: 3\r\n", "")).concat(), &["flow.yaml:3:11"]);
}

async fn files_that_cannot_be_read_say_why(_: &Scripts) {
    let refusal = |bytes: &[u8]| retoma_host::load(&Directory::new().file("flow.yaml", bytes), &[]).err().unwrap();
    assert_says(&refusal(b"steps:\n  - log: a\xe7\xe3o"), &["flow.yaml", "line 2 is not UTF-8"]);
    assert_says(&refusal(&vec![b'#'; 5 << 20]), &["flow.yaml", "4 MiB", "RETOMA_MAX_FLOW_MIB"]);
}

async fn depth_is_limited(_: &Scripts) {
    let nested = |open: &str, close: &str, depth| format!("{}{}", open.repeat(depth), close.repeat(depth));
    let blocks = |depth| format!("steps: [{}]", nested("{retry: {on_process: [", "]}}", depth));
    assert_eq!(errors(&compile(&blocks(64), "")), Vec::<String>::new());
    for depth in [65, 100_000] {
        assert_refused(&blocks(depth), "RETOMA_MAX_NESTING");
        assert_refused(&format!("steps: [{{message: {}}}]", nested("[", "]", depth)), "RETOMA_MAX_NESTING");
    }
    assert_refused(&format!("steps:\n{}x", "- ".repeat(100_000)), "RETOMA_MAX_NESTING");
    assert_refused(
        &format!("steps: [{{log: '{{{{ {} }}}}'}}]", nested("(", ")", 100_000)),
        "not a JavaScript expression",
    );
}

async fn aliases_work_and_cannot_explode(_: &Scripts) {
    let merged = compile(
        "steps:\n  - {log: x, on_error: &usual {limit: 7}}\n  - {log: x, on_error: {<<: *usual, interval: 0}}",
        "",
    );
    assert_eq!(
        merged.program.steps[1].policy.as_ref().map(|policy| (policy.limit, policy.pause.interval)),
        Some((7, 0))
    );
    let levels: String = (1..12).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    assert_refused(&format!("steps: []\nvars:\n  a0: &a0 x\n{levels}"), "RETOMA_MAX_FLOW_NODES");
    let anchors: String = (0..60).map(|n| format!("&a{n} [")).collect();
    assert_refused(
        &format!("steps: []\nvars: {{a: {anchors}{}{}}}", "0,".repeat(20_000), "]".repeat(60)),
        "RETOMA_MAX_FLOW_NODES",
    );
    assert_refused("steps: &all [{block: *all}]", "its own anchor");
}

async fn damaged_flows_never_panic(_: &Scripts) {
    let scraps = [
        "",
        "null",
        "[]",
        "{}",
        "-1",
        "1e999",
        "\"é\"",
        "\"{{\"",
        "*a",
        "&a ",
        "\n",
        ": ",
        "\u{0}",
        "\"{{ }}\"",
        "[{}]",
    ];
    let mut refused = 0;
    for seed in 0..300 {
        let (mut rng, mut flow) = (fastrand::Rng::with_seed(seed), RandomFlow::new(seed).flow);
        for _ in 0..3 {
            let mut place = &mut flow;
            while rng.u8(..8) > 0 && place.as_array().map(Vec::len).or(place.as_object().map(|map| map.len())) > Some(0)
            {
                place = match place {
                    serde_json::Value::Array(items) => rng.choice(items.iter_mut()).unwrap(),
                    map => rng.choice(map.as_object_mut().unwrap().values_mut()).unwrap(),
                };
            }
            *place = "SCRAP".into();
        }
        let text = flow.to_string().replace("\"SCRAP\"", rng.choice(scraps).unwrap());
        refused += usize::from(!errors(&compile(&text, "steps: []")).is_empty());
    }
    assert!(refused > 200, "{refused}");
}
