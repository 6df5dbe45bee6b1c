use crate::harness::{Harness, assert_says, eventually, exact};
use futures_util::future::join_all;
use retoma_model::ErrorKind;
use retoma_testkit::{Authority, Postgres, RefusingPort};
use serde_json::{Value, json};
use std::sync::LazyLock;
use std::time::Duration;

pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

fn both() -> [String; 2] {
    ["sqlite:data/a.db".into(), POSTGRES.new_database()]
}

pub fn sql(url: &str, query: &str) -> Value {
    json!({"url": url, "query": query})
}

pub fn bound(url: &str, query: &str, params: Value) -> Value {
    json!({"url": url, "query": query, "params": params})
}

/// How many statements are asleep in this database.
fn sleepers(url: &str) -> String {
    POSTGRES.psql(
        url,
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'",
    )
}

#[tokio::test]
async fn values_are_bound_and_rows_are_counted() {
    for url in both() {
        let (harness, name) = (Harness::new(), "d'Ávila'); --");
        harness.pass("sql", sql(&url, "create table t (id bigint, name text); insert into t values (1, 'a')")).await;
        let insert = bound(&url, "insert into t (name, id) values ($2, $1)", json!([7615917337495251231u64, name]));
        assert_eq!(harness.pass("sql", insert).await, json!({"success": true, "rows": [], "count": 1}));
        let output =
            harness.pass("sql", bound(&url, "select id, name, null as id from t where id > $1", json!([1]))).await;
        assert_eq!(output["rows"], json!([{"id": 7615917337495251231u64, "name": name, "id_2": null}]));
        assert_eq!(harness.pass("sql", sql(&url, "update t set name = '' returning id")).await["count"], 2);
        assert_eq!(harness.pass("sql", sql(&url, "vacuum")).await["count"], 0);
        assert_says(
            &harness.fail("sql", sql(&url, "select * from t where id = $1")).await,
            "takes 1, but the list has 0",
        );
    }
}

#[tokio::test]
async fn a_list_in_a_parameter_is_the_list_of_in() {
    for url in both() {
        let harness = Harness::new();
        harness.pass("sql", sql(&url, "create table t (uf text); insert into t values ('SP'), ('RJ'), ('MG')")).await;
        for (operator, list, count) in
            [("not in", json!(["SP", "RJ"]), 1), ("in", json!(["SP", "RJ"]), 2), ("in", json!([]), 0)]
        {
            let select = bound(&url, &format!("select * from t where uf {operator} ($1)"), json!([list]));
            assert_eq!(harness.pass("sql", select).await["count"], count, "{url} {operator} {list}");
        }
        let mixed = bound(&url, "select * from t where uf not in ($1, 'MG')", json!([["SP"]]));
        assert_says(&harness.fail("sql", mixed).await, "must stand alone");
    }
}

#[tokio::test]
async fn a_value_keeps_its_type_in_jsonb_and_its_digits_in_a_text_column() {
    let (harness, [sqlite, postgres]) = (Harness::new(), both());
    let select = bound(&postgres, "select $1::jsonb as a, $2::jsonb as b", json!(["123", 123]));
    assert_eq!(harness.pass("sql", select).await["rows"], json!([{"a": "123", "b": 123}]));
    harness.pass("sql", sql(&sqlite, "create table t (code text, price real)")).await;
    for insert in ["insert into t values ($1, $2)", "insert into t (price, code) values ($2, $1)"] {
        harness.pass("sql", bound(&sqlite, insert, exact("[10.10, 10.10]"))).await;
    }
    let rows =
        harness.pass("sql", bound(&sqlite, "select * from t where code = $1", exact("[10.10]"))).await["rows"].take();
    assert_eq!(rows, json!(vec![json!({"code": "10.10", "price": 10.1}); 2]));
}

#[tokio::test]
async fn a_broken_constraint_is_permanent_and_undoes_the_whole_step() {
    for url in both() {
        let harness = Harness::new();
        harness.pass("sql", sql(&url, "create table t (id int primary key)")).await;
        for query in ["insert into t values (1); insert into t values (1)", "select nothing_such from t"] {
            let failure = harness.fail("sql", sql(&url, query)).await;
            assert_eq!((failure.kind, failure.permanent, failure.maybe_done), (ErrorKind::Sql, true, false));
        }
        assert_eq!(harness.pass("sql", sql(&url, "select * from t")).await["count"], 0);
    }
}

#[tokio::test]
async fn many_writers_share_a_pool() {
    for url in both() {
        let harness = Harness::new();
        harness.pass("sql", sql(&url, "create table t (n int); insert into t values (0)")).await;
        join_all((0..40).map(|_| harness.pass("sql", sql(&url, "update t set n = n + 1")))).await;
        assert_eq!(harness.pass("sql", sql(&url, "select n from t")).await["rows"], json!([{"n": 40}]));
    }
    let (harness, url) = (Harness::new(), POSTGRES.url());
    let backend = || harness.pass("sql", sql(&url, "select pg_backend_pid(), current_setting('TimeZone')"));
    assert_eq!(backend().await, backend().await);
    harness.pass("sql", sql(&url, "set timezone = 'Asia/Tokyo'")).await;
    assert_eq!(backend().await["rows"][0]["current_setting"], "UTC");
}

#[tokio::test]
async fn postgres_types_go_there_and_back_exactly() {
    let (harness, url) = (Harness::new(), POSTGRES.url());
    let numbers = ["10.10", "0", "-0.00001", "20000", "123456789012345678901234567890.123456789", "\"NaN\""];
    let others = [
        ("date", r#""2018-11-04""#),
        ("date", r#""infinity""#),
        ("timestamp", r#""1999-12-31T23:59:59.123456""#),
        ("timestamptz", r#""2024-03-31T12:00:00Z""#),
        ("time", r#""08:15:00""#),
        ("interval", r#""P1M2DT3H4M5.5S""#),
        ("uuid", r#""123e4567-e89b-12d3-a456-426614174000""#),
        ("jsonb", r#"{"a": [10.10]}"#),
        ("text[]", r#"["a\"b\\", null, "NULL"]"#),
        ("float4", "0.1"),
        ("bool", "true"),
        ("int", "null"),
    ];
    for (kind, value) in numbers.map(|number| ("numeric", number)).into_iter().chain(others) {
        let output = harness.pass("sql", bound(&url, &format!("select $1::{kind} as v"), json!([exact(value)]))).await;
        assert_eq!(output["rows"][0]["v"], exact(value), "{kind}");
    }
    assert_says(&harness.fail("sql", sql(&url, "select point(1, 2) as p")).await, "select `p::text`");
    let huge = sql(&url, "select repeat('x', 1000000) from generate_series(1, 100)");
    assert_says(&harness.fail("sql", huge).await, "`for_each.rows` streams");
}

#[tokio::test]
async fn a_timeout_or_a_drop_cancels_the_query_on_the_server() {
    let (mut harness, url) = (Harness::new(), POSTGRES.new_database());
    harness.pass("sql", sql(&url, "create table t (v text)")).await;
    let slow = sql(&url, "insert into t select pg_sleep(600)::text");
    tokio::select! {
        outcome = harness.run("sql", slow.clone()) => panic!("{outcome:?}"),
        () = eventually("the query runs", || sleepers(&url) == "1") => {}
    }
    eventually("the dropped query ends", || sleepers(&url) == "0").await;
    harness.timeout = Duration::from_secs(1);
    let failure = harness.fail("sql", slow).await;
    assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Timeout, false));
    eventually("the late query ends", || sleepers(&url) == "0").await;
    assert_eq!(POSTGRES.psql(&url, "select count(*) from t"), "0");
}

#[tokio::test]
async fn a_timeout_stops_sqlite_and_frees_its_lock() {
    let (mut harness, url) = (Harness::new(), "sqlite:a.db");
    assert_says(&harness.fail("sql", sql(url, "select 1")).await, "no such file");
    harness.pass("sql", sql(url, "create table t (n)")).await;
    let patient = std::mem::replace(&mut harness.timeout, Duration::from_millis(200));
    let endless = "with recursive c(n) as (select 1 union all select n + 1 from c) insert into t select max(n) from c";
    let failure = harness.fail("sql", sql(url, endless)).await;
    assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Timeout, false));
    harness.timeout = patient;
    assert_eq!(harness.pass("sql", sql(url, "insert into t values (1)")).await["count"], 1);
}

#[tokio::test]
async fn a_lost_connection_is_in_doubt_only_at_the_commit() {
    let (harness, url) = (Harness::new(), POSTGRES.new_database());
    let schema = "create table t (v text unique deferrable initially deferred);
        create function nap() returns trigger language plpgsql as $$ begin perform pg_sleep(600); return null; end $$;
        create constraint trigger z after insert on t initially deferred for each row when (new.v = 'slow')
            execute function nap()";
    harness.pass("sql", sql(&url, schema)).await;
    for (query, maybe_done) in
        [("insert into t select pg_sleep(600)::text", false), ("insert into t values ('slow')", true)]
    {
        let cut = async {
            eventually("the query sleeps", || sleepers(&url) == "1").await;
            let others = "from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
            POSTGRES.psql(&url, &format!("select pg_terminate_backend(pid) {others}"));
        };
        let (failure, ()) = tokio::join!(harness.fail("sql", sql(&url, query)), cut);
        assert_eq!((failure.maybe_done, failure.permanent), (maybe_done, false), "{}", failure.text);
    }
    let refused = harness.fail("sql", sql(&url, "insert into t values ('a'), ('a')")).await;
    assert_eq!((refused.code, refused.maybe_done, refused.permanent), (json!("23505"), false, true));
}

#[tokio::test]
async fn failures_to_connect_are_classified_and_show_no_password() {
    let closed = RefusingPort::reserve();
    let cases = [
        (format!("postgres://a:hunter2@127.0.0.1:{}/b", closed.port), "refused", false),
        (POSTGRES.url().replace("test-password", "hunter2"), "password authentication failed", true),
        ("oracle://a:hunter2@127.0.0.1/b".into(), "must be like `postgres://", true),
    ];
    for (url, words, permanent) in cases {
        let failure = Harness::new().fail("sql", sql(&url, "delete from t")).await;
        assert_says(&failure, words);
        assert_eq!(
            (failure.permanent, failure.maybe_done, failure.text.contains("hunter2")),
            (permanent, false, false)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_is_verified_on_request_and_a_restart_is_survived() {
    let (harness, authority) = (Harness::new(), Authority::generate());
    let mut server = Postgres::start_tls(&authority);
    let select = |options: &str| sql(&format!("{}{options}", server.url()), "select 1");
    let verified = select(&format!("?sslmode=verify-full&sslrootcert={}", authority.path().display()));
    harness.pass("sql", select("")).await;
    harness.pass("sql", verified.clone()).await;
    for options in ["?sslmode=verify-full", "?sslmode=require&sslrootcert=system"] {
        assert_says(&harness.fail("sql", select(options)).await, "is not from a trusted authority");
    }
    assert_says(&harness.fail("sql", select("?schema=public")).await, "the option `schema`");
    server.restart();
    harness.pass("sql", verified).await;
}

#[tokio::test]
async fn rows_are_a_sealed_snapshot_that_outlives_the_process() {
    for url in both() {
        let mut harness = Harness::new();
        let fill = "create table t (n int, status text);
            with recursive c(n) as (select 1 union all select n + 1 from c where n < 9000)
            insert into t select n, 'pending' from c";
        harness.pass("sql", sql(&url, fill)).await;
        let config = json!({"sql": bound(&url, "select * from t where status = $1 order by n", json!(["pending"]))});
        let first = harness.rows(&config, None).await.unwrap();
        assert_eq!(first.total, Some(9000));
        let spool = std::fs::read(harness.run_dir.read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&spool).contains("pending"));

        harness.pass("sql", sql(&url, "update t set status = 'done'")).await;
        harness.restart();
        let expected: Vec<_> = (257..=9000).map(|n| json!({"n": n, "status": "pending"})).collect();
        assert!(harness.rest(&config, first.cursor).await == expected);
        assert!(harness.rest(&config, None).await.is_empty());
        assert_eq!(harness.count_files("run"), 0);
    }
}
