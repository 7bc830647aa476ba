-- A profile's rows name their op, and how often one graph calls it.
ALTER TABLE series ADD COLUMN op VARCHAR;
ALTER TABLE series ADD COLUMN calls DOUBLE;

CREATE OR REPLACE VIEW keyed_results AS
SELECT
    series.machine, subject.device, series.driver, series.policy, series.benchmark, subject.model, subject.test,
    series.size_bytes, builds.commit, builds.number AS build_number, points.value, points.stddev, series.unit,
    CASE WHEN points.value IS NULL THEN runs.failure END AS failure,
    builds.name AS build, builds.label, subject.backend, subject.random_weights, series.memory_class, series.settings,
    points.samples, points.extra, runs.started_at, runs.purpose, runs.simulated, runs.id AS run, series.id AS series,
    series.op, series.calls, points.series_key, points.build_key, points.run_key, points.ordinal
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

CREATE OR REPLACE VIEW results AS SELECT * EXCLUDE (series_key, build_key, run_key, ordinal) FROM keyed_results;

CREATE OR REPLACE VIEW history AS
SELECT
    series.machine, series.device, series.driver, series.policy, series.benchmark, series.model, series.test,
    series.size_bytes, builds.name AS build, builds.commit, builds.number AS build_number, builds.position,
    build_values.value, low, high, runs, series.unit, series.id AS series, series.op, series.calls
FROM build_values
JOIN series ON series.key = series_key
JOIN builds ON builds.key = build_key
WHERE builds.position IS NOT NULL AND runs > 0;

CREATE OR REPLACE VIEW failures AS
SELECT results.* EXCLUDE (value, stddev, samples, op, calls), runs.signature, runs.log
FROM results JOIN runs ON runs.id = results.run
WHERE results.failure IS NOT NULL;
