-- Times are UTC. A `key` is this store's own number for a row; an `id` is the same in every store.

-- What runs reported, kept as it came.

CREATE TABLE environments (key INTEGER, id VARCHAR, record JSON);

CREATE TABLE reported_builds (key INTEGER, id VARCHAR, record JSON, build_key INTEGER);

CREATE TABLE subjects (key INTEGER, id VARCHAR, record JSON, series_key INTEGER);

CREATE TABLE runs (
    key INTEGER, id VARCHAR, machine VARCHAR, reported_build_key INTEGER, environment_key INTEGER,
    policy VARCHAR, variables JSON, started_at TIMESTAMP, seconds DOUBLE, command VARCHAR, source VARCHAR,
    purpose VARCHAR, job VARCHAR, note VARCHAR, simulated BOOLEAN,
    failure VARCHAR, signature VARCHAR, log VARCHAR, uploader VARCHAR, stored_at TIMESTAMP
);

-- Three columns repeat the run's, so that charts and analysis scan this table without a join to `runs`.
CREATE TABLE measurements (
    run_key INTEGER, ordinal INTEGER, subject_key INTEGER,
    reported_build_key INTEGER, environment_key INTEGER, control BOOLEAN,
    value DOUBLE, stddev DOUBLE, samples DOUBLE[], extra JSON
);

-- What is derived from that, and can be derived again.

CREATE TABLE builds (
    key INTEGER, position INTEGER, name VARCHAR, commit VARCHAR, number BIGINT, label VARCHAR, record JSON
);

CREATE SEQUENCE revisions;

CREATE TABLE series (
    key INTEGER, id VARCHAR, machine VARCHAR, device VARCHAR, device_id VARCHAR, driver VARCHAR, policy VARCHAR,
    benchmark VARCHAR, model VARCHAR, test VARCHAR, size_bytes BIGINT, unit VARCHAR, record JSON,
    revision BIGINT -- rises whenever the series' points change
);

CREATE TABLE aliases (record JSON);

-- Plain names.

CREATE VIEW points AS
SELECT subjects.series_key, reported_builds.build_key, measurements.*
FROM measurements
JOIN subjects ON subjects.key = measurements.subject_key
JOIN reported_builds ON reported_builds.key = measurements.reported_build_key;

CREATE VIEW keyed_results AS
SELECT
    series.machine, subject.device, series.driver, series.policy, series.benchmark, subject.model, subject.test,
    series.size_bytes, builds.commit, builds.number AS build_number, points.value, points.stddev, series.unit,
    CASE WHEN points.value IS NULL THEN runs.failure END AS failure,
    builds.name AS build, builds.label, subject.backend, subject.random_weights, series.memory_class, series.settings,
    points.samples, points.extra, runs.started_at, runs.purpose, runs.simulated, runs.id AS run, series.id AS series,
    points.series_key, points.build_key, points.run_key, points.ordinal
FROM points
JOIN (
    SELECT
        key, record->>'$.subject.device.name' AS device, record->>'$.subject.model.label' AS model,
        record->>'$.subject.test' AS test, record->>'$.subject.backend' AS backend,
        (record->>'$.subject.model.random_weights') IS NOT NULL AS random_weights
    FROM subjects
) AS subject ON subject.key = points.subject_key
JOIN (
    SELECT *, record->>'memory_class' AS memory_class, coalesce(record->'settings', '{}') AS settings FROM series
) AS series ON series.key = points.series_key
JOIN builds ON builds.key = points.build_key
JOIN runs ON runs.key = points.run_key;

CREATE VIEW results AS SELECT * EXCLUDE (series_key, build_key, run_key, ordinal) FROM keyed_results;

CREATE VIEW history AS
SELECT
    series.machine, series.device, series.driver, series.policy, series.benchmark, series.model, series.test,
    series.size_bytes, builds.name AS build, builds.commit, builds.number AS build_number, builds.position,
    level.value, level.low, level.high, level.runs, series.unit, series.id AS series
FROM (
    SELECT series_key, build_key, median(value) AS value, min(value) AS low, max(value) AS high, count(*) AS runs
    FROM points WHERE value IS NOT NULL AND NOT control GROUP BY ALL
) AS level
JOIN series ON series.key = level.series_key
JOIN builds ON builds.key = level.build_key
WHERE builds.position IS NOT NULL;

CREATE VIEW failures AS
SELECT results.* EXCLUDE (value, stddev, samples), runs.signature, runs.log
FROM results JOIN runs ON runs.id = results.run
WHERE results.failure IS NOT NULL;

CREATE VIEW machines AS
SELECT machine, count(*) AS runs, min(started_at) AS first_run, max(started_at) AS last_run FROM runs GROUP BY machine;
