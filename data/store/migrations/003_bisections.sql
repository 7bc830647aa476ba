-- A bisection's runs are in `runs`, with its id as their job.

CREATE TABLE bisections (id VARCHAR, change VARCHAR, record JSON);
