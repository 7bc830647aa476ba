-- What analysis made of each series. `stamp` names the revisions that it saw.
CREATE TABLE summaries (series_key INTEGER, stamp VARCHAR, record VARCHAR);

-- The latest list of changes. `token` is new with each list, and `stamp` names the series that it was made from.
CREATE TABLE analysis (token VARCHAR, stamp VARCHAR);

CREATE TABLE findings (
    id VARCHAR, kind VARCHAR, cause VARCHAR, state VARCHAR, from_build VARCHAR, to_build VARCHAR, headline VARCHAR,
    record VARCHAR
);

-- What people said. Unlike the rest, it cannot be derived again.
CREATE TABLE triage (id VARCHAR, state VARCHAR, note VARCHAR, link VARCHAR, triaged_at TIMESTAMP);
