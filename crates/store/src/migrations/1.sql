-- Text columns are masked, and BLOB columns other than `picture` are encrypted. Times are Unix milliseconds.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    flow TEXT NOT NULL,
    status TEXT NOT NULL,
    version TEXT NOT NULL,
    served BIGINT NOT NULL,   -- 1 if a server takes it up when it is due or its owner dies
    owner TEXT,               -- the process that is driving it
    epoch BIGINT NOT NULL,    -- grows with each change of owner; every commit checks it
    revision BIGINT NOT NULL, -- grows with each commit
    crashes BIGINT NOT NULL,  -- owners that died with it since it last got anywhere
    wake_at BIGINT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    note TEXT NOT NULL,
    result TEXT NOT NULL,
    state BLOB
);
CREATE INDEX runs_by_flow ON runs (flow, id);
CREATE INDEX runs_by_status ON runs (status, id);
CREATE INDEX runs_due ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_owned ON runs (owner) WHERE owner IS NOT NULL;

-- Each row is a JSON list of events, and `first` is the number of the first of them.
CREATE TABLE journal (run TEXT NOT NULL, first BIGINT NOT NULL, events TEXT NOT NULL, PRIMARY KEY (run, first));
CREATE TABLE records (run TEXT NOT NULL, name TEXT NOT NULL, part BIGINT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (run, name, part));
CREATE TABLE evidence (
    run TEXT NOT NULL,
    number BIGINT NOT NULL,
    step TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    image BIGINT NOT NULL,
    report TEXT NOT NULL,
    picture BLOB,
    PRIMARY KEY (run, number)
);
CREATE TABLE outbox (
    run TEXT NOT NULL,
    number BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    taken_until BIGINT NOT NULL,
    tries BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, number)
);
CREATE TABLE starts (name TEXT PRIMARY KEY, run TEXT NOT NULL);
CREATE INDEX starts_by_run ON starts (run);
CREATE TABLE cancels (run TEXT PRIMARY KEY);
CREATE TABLE nodes (id TEXT PRIMARY KEY, lease_until BIGINT NOT NULL);

-- Versions of flows, secrets, tokens, and what flows remember.
CREATE TABLE kept (space TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (space, name));
-- Small values that nodes change by compare-and-swap: gates, cron times, the key's fingerprint.
CREATE TABLE shared (name TEXT PRIMARY KEY, value TEXT NOT NULL);
