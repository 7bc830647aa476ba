-- Each time that files or a paste were stored. `options` are those that the user gave, with later corrections.
CREATE TABLE imports (id VARCHAR, imported_at TIMESTAMP, uploader VARCHAR, options JSON);

ALTER TABLE runs ADD COLUMN import_id VARCHAR;

-- Runs that an import took the place of. Undoing it brings them back, to the import that they were part of.
CREATE TABLE replaced_runs (import_id VARCHAR, earlier_import VARCHAR, uploader VARCHAR, record JSON);

-- Equal for the runs that were read from one process's output, whatever options each was imported with.
ALTER TABLE runs ADD COLUMN printout BIGINT;

-- One process is one piece of evidence: the newest reading by whoever sent it first. These are the others.
CREATE VIEW copies AS
SELECT key FROM (
    SELECT key, printout, min(key) OVER (PARTITION BY printout, uploader) AS first_sent FROM runs
    WHERE printout IN (SELECT printout FROM runs WHERE printout IS NOT NULL GROUP BY ALL HAVING count(*) > 1)
)
QUALIFY row_number() OVER (PARTITION BY printout ORDER BY first_sent, key DESC) > 1;
