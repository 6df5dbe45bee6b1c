-- The ledger. A run's state is converted when it is next loaded, since that needs the key.
ALTER TABLE runs ADD COLUMN state_format BIGINT NOT NULL DEFAULT 1;
-- A run with few writes keeps them here, and has no rows in `writes`.
ALTER TABLE runs ADD COLUMN inline_writes BLOB;
-- Past 2 kB, PostgreSQL would try to compress the encrypted columns at each commit, and then move them to another table.
{postgres} ALTER TABLE runs SET (toast_tuple_target = 8160);

-- When `prune` may remove a remembered value, or a version of a flow that no run has.
ALTER TABLE kept ADD COLUMN expires_at BIGINT;
UPDATE kept SET expires_at = 0 WHERE space = 'flow';
CREATE INDEX kept_by_expiry ON kept (space, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE batches (
    run TEXT NOT NULL,
    number BIGINT NOT NULL,
    step TEXT NOT NULL,
    ancestors TEXT NOT NULL, -- the serials of the frames around it, as /3/8/
    total BIGINT,            -- set if every item is listed; an index below it that has no row is pending
    report TEXT,             -- a keyed hash of the report's path
    body BLOB NOT NULL,
    PRIMARY KEY (run, number)
);

CREATE TABLE items (
    run TEXT NOT NULL,
    batch BIGINT NOT NULL,
    position BIGINT NOT NULL,
    span BIGINT NOT NULL CHECK (span > 0), -- the number of items, which is above 1 only for a range that succeeded
    status TEXT NOT NULL,
    set_aside BIGINT NOT NULL, -- 1 if it has a checkpoint
    key_hash TEXT,
    cause_hash TEXT,           -- equal for failures with the same cause
    body BLOB NOT NULL,
    masked BLOB,               -- what is shown of `body`, if masking changes it
    checkpoint BLOB,
    PRIMARY KEY (run, batch, position)
);
CREATE INDEX items_by_status ON items (run, status, batch, position, set_aside, span);
CREATE INDEX items_by_cause ON items (run, cause_hash, batch, position) WHERE cause_hash IS NOT NULL;
CREATE INDEX items_by_key ON items (key_hash, run) WHERE key_hash IS NOT NULL;

CREATE TABLE writes (
    run TEXT NOT NULL,
    number BIGINT NOT NULL,
    id_hash TEXT NOT NULL,
    status TEXT NOT NULL,
    occurrence_hash TEXT, -- these two are set only while it is in doubt
    content_hash TEXT,
    item BIGINT,          -- batch * 2^32 + position
    body BLOB NOT NULL,
    PRIMARY KEY (run, number)
) {without_rowid};
CREATE INDEX writes_by_id ON writes (run, id_hash);
CREATE INDEX writes_by_item ON writes (run, item) WHERE item IS NOT NULL;
CREATE INDEX writes_by_occurrence ON writes (run, occurrence_hash, number) WHERE occurrence_hash IS NOT NULL;
CREATE INDEX writes_by_content ON writes (run, content_hash, number) WHERE content_hash IS NOT NULL;

-- The position of the record's item in its batch.
ALTER TABLE evidence ADD COLUMN item BIGINT;
CREATE INDEX evidence_by_item ON evidence (run, item, number) WHERE item IS NOT NULL;

-- A JSON map. Each label is found by two terms in lower case: `value`, and `name=value`.
ALTER TABLE runs ADD COLUMN labels TEXT;
CREATE TABLE label_terms (term TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (term, run)) {without_rowid};
CREATE INDEX label_terms_by_run ON label_terms (run);

-- The keys of `deduplicate`, by a keyed hash of the flow's name and the key. They outlive their runs.
CREATE TABLE key_claims (name TEXT PRIMARY KEY, run TEXT NOT NULL, owner TEXT NOT NULL, state TEXT NOT NULL) {without_rowid};
CREATE INDEX key_claims_open ON key_claims (run) WHERE state IN ('active', 'held');

-- Messages for a run, from other processes to the one that drives it.
CREATE TABLE inbox (run TEXT NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (run, kind));
INSERT INTO inbox SELECT run, 'cancel' FROM cancels;
DROP TABLE cancels;

-- How many signals the run has been sent, and the size of those that it has not consumed.
ALTER TABLE runs ADD COLUMN signal_count BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN signal_bytes BIGINT NOT NULL DEFAULT 0;
-- A consumed signal loses its body, and its name stays to refuse a repeat.
CREATE TABLE signals (run TEXT NOT NULL, name TEXT NOT NULL, number BIGINT NOT NULL, body BLOB, PRIMARY KEY (run, name)) {without_rowid};
CREATE INDEX signals_pending ON signals (run, number) WHERE body IS NOT NULL;

-- The questions that wait for an answer.
CREATE TABLE questions (run TEXT NOT NULL, number BIGINT NOT NULL, body TEXT NOT NULL, screenshot BLOB, PRIMARY KEY (run, number));

-- Each flow's due runs are claimed apart, so the backlog of a flow that has no room is never read.
DROP INDEX runs_due;
CREATE INDEX runs_due ON runs (flow, wake_at) WHERE wake_at IS NOT NULL;

-- When the run was last restored from a backup.
ALTER TABLE runs ADD COLUMN restored_at BIGINT;

-- The log from which another node rebuilds a run's directory. The run's record `files` says which part of it counts.
CREATE TABLE file_changes (run TEXT NOT NULL, number BIGINT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (run, number));
{postgres} ALTER TABLE file_changes ALTER COLUMN body SET STORAGE EXTERNAL;

-- Each lists the files of a directory of flows. Their contents are in `kept`.
CREATE TABLE deployments (number BIGINT PRIMARY KEY, body BLOB NOT NULL);

-- Users and API tokens. `credential` is a password's Argon2id hash, a token's hash, or an identity provider's subject.
CREATE TABLE principals (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    role TEXT NOT NULL,
    flows TEXT NOT NULL, -- a JSON list; an empty one means all
    created_at BIGINT NOT NULL,
    credential TEXT NOT NULL
);
CREATE UNIQUE INDEX principals_by_credential ON principals (credential);
-- A session of RETOMA_TOKEN has no principal, and its hash covers that token.
CREATE TABLE sessions (hash TEXT PRIMARY KEY, principal TEXT, expires_at BIGINT NOT NULL);
CREATE TABLE sign_in_attempts (name TEXT PRIMARY KEY, count BIGINT NOT NULL, expires_at BIGINT NOT NULL);

-- Ids sort by time. Nothing removes a row.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    via TEXT NOT NULL,
    action TEXT NOT NULL,
    flow TEXT,
    run TEXT,
    detail TEXT
) {without_rowid};
CREATE INDEX audit_by_run ON audit (run) WHERE run IS NOT NULL;
