-- A runner's token only uploads, and only as its `machines` if it has any. Earlier tokens could do everything.
ALTER TABLE tokens ADD COLUMN maintainer BOOLEAN DEFAULT true;
ALTER TABLE tokens ADD COLUMN machines VARCHAR[] DEFAULT [];

-- A run's row names its first sender. These are the others who sent the same run.
CREATE TABLE later_receipts (run VARCHAR, uploader VARCHAR, stored_at TIMESTAMP);

CREATE VIEW receipts AS SELECT id AS run, uploader, stored_at FROM runs UNION ALL FROM later_receipts;
