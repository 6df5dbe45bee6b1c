use crate::harness::{Harness, assert_says, eventually, exact};
use retoma_model::ErrorKind;
use retoma_testkit::{Authority, Fault, FaultyLink, MariaDb};
use serde_json::{Value, json};
use std::sync::LazyLock;
use std::time::Duration;

static SERVER: LazyLock<MariaDb> = LazyLock::new(|| MariaDb::start(None));

fn create_database(schema: &str) -> String {
    let url = SERVER.create_database();
    SERVER.query(&url, schema);
    url
}

fn create_config(url: &str, query: &str, params: Value) -> Value {
    json!({"url": url, "query": query, "params": params})
}

#[tokio::test]
async fn values_keep_every_digit_and_stay_data() {
    let url = create_database(
        "create table t (id bigint unsigned auto_increment primary key, total decimal(30,2), name text, day date, moment datetime(3), \
         flag bit(9), bytes blob, span time, code varchar(9)) auto_increment = 18446744073709551610",
    );
    let (h, name) = (Harness::new(), "D'Ávila \\' ; -- $2 😀");
    let insert = "insert into t (name, total, day, moment, flag, bytes, span, code) # it's $9\n values ($2, $1, $3, $4, 257, 'ab', '-26:00:01', '007')";
    let params = json!([exact("12345678901234567890.10"), name, "2026-01-31", "2026-01-31T10:00:00.250"]);
    // The second insert has a session that was reset.
    for id in [18446744073709551610u64, 18446744073709551611] {
        assert_eq!(
            h.pass("sql", create_config(&url, insert, params.clone())).await,
            json!({"success": true, "rows": [], "count": 1, "insert_id": id})
        );
    }
    assert_eq!(SERVER.query(&url, "select distinct char_length(name) from t"), name.chars().count().to_string());
    let select = async |query, params| h.pass("sql", create_config(&url, query, params)).await["rows"].take();
    let expected = json!([{
        "id": 18446744073709551610u64, "total": params[0], "name": name, "day": "2026-01-31", "moment": "2026-01-31T10:00:00.25",
        "flag": 257, "bytes": "YWI=", "span": "-26:00:01", "code": "007", "more": exact("12345678901234567890.30"), "text": "it's ? :a",
    }]);
    assert_eq!(
        select("select t.*, total + $1 as more, 'it\\'s ? :a' as text from t limit $2", exact("[0.20, 1]")).await,
        expected
    );
    let filters =
        [("code = ?", json!([7]), 0), ("code in ($1)", json!([["x", "007"]]), 2), ("code not in ($1)", json!([[]]), 2)];
    for (filter, params, count) in filters {
        assert_eq!(
            h.pass("sql", create_config(&url, &format!("select 1 from t where {filter}"), params)).await["count"],
            count
        );
    }
    assert_eq!(
        h.rest(&json!({"sql": create_config(&url, "select seq from seq_1_to_3000", json!([]))}), None).await.len(),
        3000
    );
}

#[tokio::test]
async fn a_refusal_rolls_the_step_back_and_is_permanent() {
    let (h, url) =
        (Harness::new(), create_database("create table t (id int primary key, uf char(2), total decimal(9,2))"));
    let cases = [
        ("insert into t (id) values (1); insert into t (id) values (1)", json!([]), 1062),
        ("insert into t (id, uf) values (1, $1)", json!(["São Paulo"]), 1406),
        ("insert into t (id, total) values (1, $1)", json!(["1.234,56"]), 1265),
        ("insert into nowhere values (1)", json!([]), 1146),
    ];
    for (query, params, code) in cases {
        let failure = h.fail("sql", create_config(&url, query, params)).await;
        assert_eq!(
            (failure.kind, &failure.code, failure.permanent, failure.maybe_done),
            (ErrorKind::Sql, &json!(code), true, false),
            "{failure:?}"
        );
    }
    assert_eq!(SERVER.query(&url, "select count(*) from t"), "0");
    let failure = h.fail("sql", create_config(&url.replace("test-password", "hunter22"), "select 1", json!([]))).await;
    assert!(failure.permanent && failure.code == 1045 && !failure.text.contains("hunter22"), "{failure:?}");
    assert_says(&h.fail("sql", create_config(&url, "select $2", json!([1]))).await, "takes 2, but the list has 1");
}

#[tokio::test]
async fn a_write_is_in_doubt_only_where_a_rollback_cannot_undo_it() {
    let direct = create_database("create table safe (id int); create table old (id int unique) engine = MyISAM");
    let (h, link) = (Harness::new(), FaultyLink::start(SERVER.port));
    let url = direct.replace(&format!(":{}/", SERVER.port), &format!(":{}/", link.port));
    let cases = [("safe", "424242", false, "0"), ("safe", "COMMIT", true, "1"), ("old", "424242", true, "1")];
    for (table, text, maybe_done, count) in cases {
        link.fail_at_text(Fault::Drop, text);
        let failure =
            h.fail("sql", create_config(&url, &format!("insert into {table} values ($1)"), json!(["424242"]))).await;
        assert_eq!(
            (failure.kind, failure.permanent, failure.maybe_done),
            (ErrorKind::Network, false, maybe_done),
            "{failure:?}"
        );
        eventually("the server has finished", || {
            SERVER.query(&direct, &format!("select count(*) from {table}")) == count
        })
        .await;
    }
    for query in ["insert into old values (1), (1)", "insert into safe values (2); create table safe (id int)"] {
        assert!(h.fail("sql", create_config(&url, query, json!([]))).await.maybe_done);
    }
    assert!(!h.fail("sql", create_config(&url, "create table safe (id int)", json!([]))).await.maybe_done);
}

#[tokio::test]
async fn a_timeout_or_a_hang_ends_the_query_on_the_server() {
    let (mut h, direct, link) =
        (Harness::new(), create_database("create table t (id int)"), FaultyLink::start(SERVER.port));
    let url = direct.replace(&format!(":{}/", SERVER.port), &format!(":{}/", link.port));
    h.timeout = Duration::from_secs(2);
    link.fail_at_text(Fault::Hang, "424242");
    for query in ["insert into t values (424242)", "insert into t values (sleep(600))"] {
        let failure = h.fail("sql", create_config(&url, query, json!([]))).await;
        assert_eq!((failure.kind, failure.maybe_done), (ErrorKind::Timeout, false));
        let count_sessions =
            "select count(*) from information_schema.processlist where db = database() and user = 'tester'";
        eventually("the session is gone", || SERVER.query(&direct, count_sessions) == "0").await;
    }
    assert_eq!(SERVER.query(&direct, "select count(*) from t"), "0");
}

#[tokio::test]
async fn a_query_that_turns_out_to_write_asks_to_be_a_write_and_leaves_no_state() {
    let (mut h, url) = (Harness::new(), create_database("create table t (id int)"));
    h.pass(
        "sql",
        create_config(
            &url,
            "create function bump() returns int begin insert into t values (1); return 1; end",
            json!([]),
        ),
    )
    .await;
    h.pass("sql", create_config(&url, "set @left = 1", json!([]))).await;
    h.is_read_only = true;
    assert!(h.fail("sql", create_config(&url, "select bump()", json!([]))).await.needs_write);
    let output =
        h.pass("sql", create_config(&url, "select @left as v, (select count(*) from t) as n", json!([]))).await;
    assert_eq!(output["rows"], json!([{"v": null, "n": 0}]));
}

#[tokio::test]
async fn tls_is_preferred_and_can_be_verified() {
    let (h, authority, other) = (Harness::new(), Authority::generate(), Authority::generate());
    let server = MariaDb::start(Some(&authority));
    let (url, query) = (server.create_database(), "show session status like 'Ssl_version'");
    for options in [String::new(), format!("?ssl-ca={}", authority.path().display())] {
        assert_eq!(
            h.pass("sql", create_config(&(url.clone() + &options), query, json!([]))).await["rows"][0]["Value"],
            "TLSv1.3"
        );
    }
    assert_says(
        &h.fail("sql", create_config(&format!("{url}?ssl-ca={}", other.path().display()), query, json!([]))).await,
        "certificate",
    );
    assert_says(
        &h.fail("sql", create_config(&(SERVER.create_database() + "?ssl-mode=REQUIRED"), query, json!([]))).await,
        "offers no TLS",
    );
}
