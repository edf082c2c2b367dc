-- One schema for SQLite and PostgreSQL. src/database/schema.rs fills in the three words that differ:
-- BYTES is a binary column, ROW_KEY a key that numbers itself, and CLUSTERED keeps a table in its key's order.
--
-- `job` is a job's id and a digest of its uid, and `body` is compressed JSON. Times are microseconds, unless said otherwise.

-- A user in an account. `id` is a digest of the rest.
CREATE TABLE associations (
    id BIGINT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL,
    login TEXT NOT NULL,
    uid BIGINT NOT NULL,
    account TEXT NOT NULL
);

-- `body` has the whole entry. The other columns are for finding it, and for reports. Times are seconds.
CREATE TABLE entries (
    number ROW_KEY,
    association BIGINT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    suspended BIGINT NOT NULL,
    tasks_run BIGINT NOT NULL,
    cpus BIGINT NOT NULL,
    gpus BIGINT NOT NULL,
    nodes BIGINT NOT NULL,
    megabytes BIGINT NOT NULL,
    charge BIGINT NOT NULL,
    job_id BIGINT NOT NULL,
    -- Of a group of tasks: the last one's id, and the first one's index.
    task_id BIGINT NOT NULL,
    task_index INTEGER NOT NULL,
    attempt BIGINT NOT NULL,
    submitted BIGINT NOT NULL,
    -- The class of the time from submission to end, which bounds a search for the entries of a period.
    span INTEGER NOT NULL,
    is_summary INTEGER NOT NULL,
    is_group INTEGER NOT NULL,
    job BYTES NOT NULL,
    group_indexes TEXT NOT NULL,
    body BYTES NOT NULL
);
CREATE UNIQUE INDEX entries_by_key ON entries (job, is_group, attempt, task_index);
CREATE INDEX entries_by_job_id ON entries (job_id);
CREATE INDEX entries_by_task_id ON entries (task_id) WHERE task_id <> job_id;
CREATE INDEX entries_of_groups ON entries (task_id) WHERE is_group = 1;
CREATE INDEX entries_by_end ON entries (span, ended, job_id);
CREATE INDEX entries_by_association ON entries (association, span, ended);

-- The sums of the entries for each period of `days` days. `first_day` counts from 1970, in UTC.
CREATE TABLE rollups (
    days INTEGER NOT NULL,
    first_day INTEGER NOT NULL,
    association BIGINT NOT NULL,
    cpus BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    -- Those of the attempts that started before the period.
    continued BIGINT NOT NULL,
    cpu_seconds BIGINT NOT NULL,
    gpu_seconds BIGINT NOT NULL,
    node_seconds BIGINT NOT NULL,
    megabyte_seconds BIGINT NOT NULL,
    charge BIGINT NOT NULL,
    PRIMARY KEY (days, first_day, association, cpus)
) CLUSTERED;

CREATE TABLE submissions (
    job BYTES NOT NULL PRIMARY KEY,
    updated BIGINT NOT NULL,
    body BYTES NOT NULL
);
CREATE INDEX submissions_by_age ON submissions (updated);

CREATE TABLE changes (
    job BYTES NOT NULL,
    generation BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (job, generation)
);

-- Pieces of scripts, which a user's jobs share. `piece` is a digest of namespace and name, and `data` is gzip.
CREATE TABLE pieces (
    piece BYTES NOT NULL PRIMARY KEY,
    updated BIGINT NOT NULL,
    data BYTES NOT NULL
);

CREATE TABLE piece_uses (
    job BYTES NOT NULL,
    piece BYTES NOT NULL,
    PRIMARY KEY (job, piece)
) CLUSTERED;
CREATE INDEX piece_uses_by_piece ON piece_uses (piece);

CREATE TABLE node_events (
    node TEXT NOT NULL,
    since BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (node, since)
);

-- At most one row.
CREATE TABLE site (
    id INTEGER NOT NULL PRIMARY KEY,
    since BIGINT NOT NULL,
    body BYTES NOT NULL
);

-- What was measured in each pod. What came with an imported entry has the rank -1. A blob is empty until reported.
CREATE TABLE pods (
    job BYTES NOT NULL,
    task_index BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    updated BIGINT NOT NULL,
    gpus BYTES NOT NULL,
    series BYTES NOT NULL,
    PRIMARY KEY (job, task_index, attempt, rank)
);
CREATE INDEX pods_by_age ON pods (updated);

CREATE TABLE steps (
    job BYTES NOT NULL,
    task_index BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    step BIGINT NOT NULL,
    body BYTES NOT NULL,
    PRIMARY KEY (job, task_index, attempt, rank, step)
) CLUSTERED;

-- Each pod's log. src/store/output/rows.rs describes the columns of this table and the next.
CREATE TABLE outputs (
    job BYTES NOT NULL,
    task_index BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    pod TEXT NOT NULL,
    updated BIGINT NOT NULL,
    printed BIGINT NOT NULL,
    expected BIGINT NOT NULL,
    dropped_from BIGINT NOT NULL,
    dropped_to BIGINT NOT NULL,
    dropped_by INTEGER NOT NULL,
    has_file INTEGER NOT NULL,
    is_complete INTEGER NOT NULL,
    head BIGINT NOT NULL DEFAULT 0,
    weight BIGINT NOT NULL DEFAULT 0,
    size BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (job, task_index, attempt, rank)
) CLUSTERED;
CREATE INDEX outputs_kept ON outputs (namespace, has_file, updated) WHERE size > 0;
CREATE INDEX outputs_open ON outputs (updated) WHERE is_complete = 0;
CREATE INDEX outputs_empty ON outputs (updated) WHERE size = 0;

CREATE TABLE chunks (
    job BYTES NOT NULL,
    task_index BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    first_byte BIGINT NOT NULL,
    printed BIGINT NOT NULL,
    weight BIGINT NOT NULL,
    arrival BIGINT NOT NULL,
    is_head INTEGER NOT NULL,
    data BYTES NOT NULL,
    PRIMARY KEY (job, task_index, attempt, rank, first_byte)
);
CREATE INDEX chunks_by_arrival ON chunks (job, task_index, attempt, arrival) WHERE is_head = 0;

-- The sum of `outputs.size` for each user.
CREATE TABLE output_sizes (
    namespace TEXT NOT NULL PRIMARY KEY,
    size BIGINT NOT NULL
);

-- The entries whose pods' output may still lack its end.
CREATE TABLE unchecked_entries (
    number BIGINT NOT NULL PRIMARY KEY,
    due BIGINT NOT NULL,
    tries INTEGER NOT NULL
) CLUSTERED;
