//! What a step's transaction may commit, and what it leaves to the next step.

use crate::harness::{Harness, assert_says};
use crate::sql::{POSTGRES, bound, sql};
use futures_util::future::join_all;
use retoma_testkit::Pooler;
use serde_json::json;

#[tokio::test]
async fn a_failed_call_is_in_doubt_only_if_it_has_committed() {
    let (harness, url) = (Harness::new(), POSTGRES.new_database());
    let schema = "create table t (n int);
        create procedure pay(commits bool) language plpgsql as $$
        begin insert into t values (1); if commits then commit; end if; raise 'no' using errcode = '40001'; end $$";
    harness.pass("sql", sql(&url, schema)).await;
    for (commits, row_count) in [(false, "0"), (true, "1")] {
        assert_eq!(harness.fail("sql", bound(&url, "call pay($1)", json!([commits]))).await.maybe_done, commits);
        assert_eq!(POSTGRES.psql(&url, "select count(*) from t"), row_count);
    }
}

#[tokio::test]
async fn unknown_outcomes_are_doubts_and_a_failover_is_not_permanent() {
    let (harness, url) = (Harness::new(), POSTGRES.url());
    for (code, maybe_done) in [("40003", true), ("08007", true), ("25006", false)] {
        let failure =
            harness.fail("sql", sql(&url, &format!("do $$ begin raise 'no' using errcode = '{code}'; end $$"))).await;
        assert_eq!((failure.maybe_done, failure.permanent), (maybe_done, false), "{code}");
    }
}

#[tokio::test]
async fn a_select_that_is_taken_for_a_read_cannot_write() {
    let (mut harness, url) = (Harness::new(), POSTGRES.new_database());
    let schema = "create table t (n int); create function pay() returns int as 'insert into t values (1) returning n' language sql;
        create function try_pay() returns bool language plpgsql as $$
        begin insert into t values (1); return true; exception when others then return false; end $$";
    harness.pass("sql", sql(&url, schema)).await;
    harness.is_read_only = true;
    assert!(harness.fail("sql", sql(&url, "select pay()")).await.needs_write);
    assert!(harness.fail("sql", sql(&url, "select public.TRY_PAY()")).await.needs_write);
    assert_eq!(harness.pass("sql", sql(&url, "select count(*) from t where n in (1)")).await["count"], 1);
    assert_eq!(POSTGRES.psql(&url, "select count(*) from t"), "0");
}

#[tokio::test]
async fn no_session_state_reaches_the_next_step() {
    let database = POSTGRES.new_database();
    let pooler = Pooler::start(&database);
    for url in [&database, &pooler.url] {
        let harness = Harness::new();
        harness.pass("sql", sql(url, "select set_config('search_path', 'tenant', false), pg_advisory_lock(1)")).await;
        harness.pass("sql", sql(url, "select 1 as n into temp leftover")).await;
        let state = "select current_setting('search_path') = 'tenant' as is_set, to_regclass('leftover')::text as name,
            (select count(*) from pg_locks join pg_database d on d.oid = database
                where locktype = 'advisory' and datname = current_database()) as lock_count";
        for _ in 0..2 {
            assert_eq!(
                harness.pass("sql", sql(url, state)).await["rows"],
                json!([{"is_set": false, "name": null, "lock_count": 0}])
            );
        }
    }
}

#[tokio::test]
async fn enums_work_directly_and_behind_a_pooler() {
    let database = POSTGRES.new_database();
    POSTGRES.psql(&database, "create type a as enum ('x'); create type b as enum ('x'); create domain c as text");
    let pooler = Pooler::start(&database);
    for url in [database.clone(), format!("{}?pgbouncer=true", pooler.url)] {
        let harness = Harness::new();
        for _ in 0..2 {
            let select = |kind| harness.pass("sql", bound(&url, &format!("select $1::{kind} as v"), json!(["x"])));
            for output in join_all(["a", "b", "c", "text"].repeat(6).into_iter().map(select)).await {
                assert_eq!(output["rows"], json!([{"v": "x"}]));
            }
        }
    }
}

#[tokio::test]
async fn a_sqlite_table_is_rebuilt_without_losing_its_children() {
    let (harness, url) = (Harness::new(), "sqlite:a.db");
    let schema = "create table parent (id int primary key); insert into parent values (1);
        create table child (id references parent on delete cascade); insert into child values (1)";
    harness.pass("sql", sql(url, schema)).await;
    assert_says(&harness.fail("sql", sql(url, "pragma foreign_keys = off")).await, "must come first");
    let rebuild =
        "pragma foreign_keys = off; create table next (id int primary key); insert into next select * from parent;
        drop table parent; alter table next rename to parent; pragma foreign_key_check; pragma foreign_keys = on";
    let without_pragma = rebuild.replace("pragma foreign_keys = off;", "").replace("pragma foreign_keys = on", "");
    assert_says(&harness.fail("sql", sql(url, &without_pragma)).await, "would change the rows of `child`");
    harness.pass("sql", sql(url, rebuild)).await;
    assert_eq!(harness.pass("sql", sql(url, "select * from child")).await["count"], 1);
    assert_says(&harness.fail("sql", sql(url, "insert into child values (2)")).await, "FOREIGN KEY");
}

#[tokio::test]
async fn a_date_that_the_server_would_read_month_first_is_refused() {
    let (harness, url) = (Harness::new(), POSTGRES.new_database());
    let select = |url: &str, date: &str| bound(url, "select $1::date as day", json!([date]));
    assert_says(&harness.fail("sql", select(&url, "05/01/2026")).await, "month first");
    assert_eq!(harness.pass("sql", select(&url, "2026-01-05")).await["rows"][0]["day"], "2026-01-05");
    POSTGRES
        .psql(&url, "do $$ begin execute format('alter database %I set datestyle = dmy', current_database()); end $$");
    assert_eq!(Harness::new().pass("sql", select(&url, "05/01/2026")).await["rows"][0]["day"], "2026-01-05");
}
