-- A build's value in a series, as data/model/value.py defines it. `value` is null where every run failed.
CREATE VIEW build_values AS
SELECT
    series_key, build_key, median(value) AS value, min(value) AS low, max(value) AS high, max(stddev) AS stddev,
    count(value) AS runs, count(*) - count(value) AS failed, arg_max(environment_key, run_key) AS environment_key
FROM (
    -- A run whose output is wrong may be fast for that very reason, so it counts as failed.
    SELECT * REPLACE (if(run_key IN (SELECT key FROM runs WHERE failure = 'wrong_output'), NULL, value) AS value)
    FROM points WHERE NOT control
)
GROUP BY series_key, build_key;

CREATE OR REPLACE VIEW history AS
SELECT
    series.machine, series.device, series.driver, series.policy, series.benchmark, series.model, series.test,
    series.size_bytes, builds.name AS build, builds.commit, builds.number AS build_number, builds.position,
    build_values.value, low, high, runs, series.unit, series.id AS series
FROM build_values
JOIN series ON series.key = series_key
JOIN builds ON builds.key = build_key
WHERE builds.position IS NOT NULL AND runs > 0;
