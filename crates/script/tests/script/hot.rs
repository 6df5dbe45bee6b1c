//! A source that has run often moves to a heap that is not restored. Nothing about that may show.

use crate::support::*;
use retoma_model::Scope;
use retoma_script::{Ran, Scripts};
use serde_json::json;

/// More than a source needs to move.
const WARM_UP_COUNT: usize = 100;

trials![a_hot_script_gives_what_a_cold_one_does, a_hot_script_leaves_no_trace, garbage_does_not_add_up];

fn create_worker() -> Scripts {
    Scripts::new(std::env::current_exe().unwrap())
}

/// Runs `source` for the first time and then once more, after its script has run often without reaching it.
async fn run_cold_and_hot(worker: &Scripts, source: &str) -> [Ran; 2] {
    let jobs = [job(&format!("if (!message.go) return; {source}"))];
    let run = async |go: bool| {
        let scope = Scope { vars: vars(json!({"n": 1})).vars, ..message(json!({"go": go, "list": [2, 1]})) };
        worker.run("test", &jobs, &scope, Some(far())).await.remove(0)
    };
    let cold = run(true).await;
    for _ in 0..WARM_UP_COUNT {
        run(false).await.result.unwrap();
    }
    [cold, run(true).await]
}

async fn a_hot_script_gives_what_a_cold_one_does() {
    let worker = create_worker();
    for source in [
        "total = 5; return total",
        "console.log('once'); bm.done('a', {n: 2}); Math.answer = 42; return Math.answer",
        "const row = {}; row.toString = 'text'; row.valueOf = 1; return row",
        "const error = new Error('x'); error.name = 'Mine'; throw error",
        "Object.freeze(message); message.go = 2; return message",
        "'text'.length = 1; return 010",
        "try { Array.prototype.last = 1 } catch { return 'frozen' } return [].last",
        "return (function () { return typeof this })()",
        "message = 3; vars.n++; return [message, vars.n, typeof nothing]",
        "return [decimal('1.10').plus(2), parseNumber('1.234,5', 'pt-BR'), new URL('http://a/?b=1').searchParams.get('b')]",
        "return [message.list.sort(), 'a-b'.replace(/-/g, '+'), (1234.5).toLocaleString('pt-BR'), new Date(0)]",
        "console.log('once');\n message.none.x",
        "goto('end')",
    ] {
        let [cold, hot] = run_cold_and_hot(&worker, source).await;
        assert_eq!(hot, cold, "{source}");
    }
}

async fn a_hot_script_leaves_no_trace() {
    let worker = create_worker();
    for target in [
        "globalThis.x",
        "Object.prototype.x",
        "Math.random.x",
        "bm.get.x",
        "message.x",
        "vars.x",
        "run.callback.x",
        "decimal.x",
        "decimal(1).__proto__.x",
        "decimal(1).plus.x",
        "decimal(1).__proto__['con' + 'structor'].x",
        "parseNumber.x",
        "base64.encode.x",
        "URL.prototype.x",
        "secrets",
        "sha256",
        "uuid.x",
        "escapeXml.x",
        "Error.stackTraceLimit",
        "Error.prepareStackTrace",
        "[].values().__proto__.x",
        "[].values().map(String).__proto__.x",
        "'a'.matchAll(/a/g).__proto__.x",
        "({*f() {}}).f.__proto__.prototype.x",
        "Uint8Array.__proto__.x",
        "globalThis['ev' + 'al']('Math').x",
    ] {
        // The second write is in sloppy mode, where one that fails does not throw.
        for write in [format!("{target} = 7"), format!("globalThis['ev' + 'al'](`{target} = 7`)")] {
            let source = format!("const seen = {target} === 7; if (index) {write}; return seen");
            let jobs = [job(&source)];
            for index in (0..WARM_UP_COUNT).map(|_| 0).chain([1, 0, 1]) {
                let scope = Scope {
                    names: vec![("index", json!(index).into()), ("message", json!({}).into())],
                    ..Scope::default()
                };
                let ran = worker.run("test", &jobs, &scope, Some(far())).await.remove(0);
                assert_eq!(ran.result.expect(&source).returned, Some(json!(false).into()), "{source}");
            }
        }
    }
}

async fn garbage_does_not_add_up() {
    let (worker, jobs) = (create_worker(), [job("const cycle = [new Uint8Array(1e6)]; cycle.push(cycle); return 1")]);
    for _ in 0..4 * WARM_UP_COUNT {
        worker.run("test", &jobs, &message(json!(1)), Some(far())).await.remove(0).result.unwrap();
    }
}
