CREATE TABLE tokens (name VARCHAR, sha256 VARCHAR, created_at TIMESTAMP, revoked_at TIMESTAMP);
