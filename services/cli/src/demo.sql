-- A shop keeps its sales in an Iceberg table, partitioned by day.
CREATE NAMESPACE shop;

CREATE TABLE shop.sales (id BIGINT NOT NULL, item STRING, total DECIMAL(10, 2), sold_at TIMESTAMP)
PARTITIONED BY (day(sold_at));

INSERT INTO shop.sales VALUES
  (1, 'kettle', 34.90, TIMESTAMP '2026-03-01 09:15:00'),
  (2, 'teapot', 21.00, TIMESTAMP '2026-03-01 16:40:00'),
  (3, 'kettle', 34.90, TIMESTAMP '2026-03-02 11:05:00');

-- A tag names the whole lake as it is now.
CREATE TAG before_import;

-- The web shop's sales are loaded on a branch. Making one copies no data.
CREATE BRANCH web_import;

USE BRANCH web_import;

ALTER TABLE shop.sales ADD COLUMN channel STRING;

INSERT INTO shop.sales VALUES
  (4, 'mug', 8.50, TIMESTAMP '2026-03-02 20:30:00', 'web'),
  (5, 'teapot', 21.00, TIMESTAMP '2026-03-03 07:55:00', 'web');

-- Meanwhile main goes on, in the same table.
UPDATE shop.`sales@main` SET total = 19.00 WHERE id = 2;

-- Neither branch sees the other's changes. One query can compare the two.
SELECT _change_type, id, total FROM table_changes('shop.sales', 'main', 'web_import') ORDER BY id, _change_type;

-- The new column and the new rows reach main together, in one commit, and its own update stays.
MERGE BRANCH web_import INTO main;

USE BRANCH main;

SELECT * FROM shop.sales ORDER BY id;

-- The past is still there.
SELECT item, sum(total) AS revenue FROM shop.`sales@before_import` GROUP BY item ORDER BY item;

SELECT committed_at, operation, summary['total-records'] AS total_rows FROM shop.sales.snapshots;

-- Each version is a plain Iceberg table. Other engines read it from its metadata file.
SELECT file FROM shop.sales.metadata_log_entries ORDER BY timestamp DESC LIMIT 1;
