-- A change's record is kept when the results no longer show it, so that its id never comes to mean another.
ALTER TABLE findings ADD COLUMN hidden BOOLEAN DEFAULT false;

-- Triage is a history: rows are only added. `seen` has the change's series, builds and figures as the person saw them.
CREATE TABLE triage_history AS
SELECT
    row_number() OVER (ORDER BY triaged_at) AS ordinal, triage.id, triage.state, note, link, triaged_at,
    NULL::VARCHAR AS author, coalesce(json_extract(record, '$.shifts')::VARCHAR, '[]') AS seen
FROM triage LEFT JOIN findings
    ON findings.id = triage.id OR list_contains(json_extract_string(record, '$.aliases[*]'), triage.id);
DROP TABLE triage;

-- A series' id changes when more is learnt of it, such as its driver. Saved links and triage follow it.
CREATE TABLE former_series (id VARCHAR, successor VARCHAR);
