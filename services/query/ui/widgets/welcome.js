// What to do with a lake that has no tables.

import { h } from "../dom.js";
import { sql } from "../sql.js";
import { consoleUrl } from "../urls.js";

const EXAMPLE = sql`CREATE NAMESPACE IF NOT EXISTS shop;
CREATE TABLE shop.sales (id BIGINT, item STRING, total DECIMAL(10, 2));
INSERT INTO shop.sales VALUES (1, 'kettle', 39.90), (2, 'teapot', 24.50);

-- Change it on a branch. Then open Compare to see the change and merge it.
CREATE BRANCH dev;
USE BRANCH dev;
UPDATE shop.sales SET total = 19.90 WHERE item = 'teapot';
SELECT * FROM shop.sales;`;

export function welcome(title, ref = "main") {
  return h(
    "section",
    { class: "card welcome" },
    h("h2", {}, title),
    h("p", {}, "Load a CSV, JSON or Parquet file from a terminal:"),
    h("pre", {}, `tarn import sales.csv --table sales${ref === "main" ? "" : ` --ref ${ref}`}`),
    h("p", {}, "Or make a small table and a branch here, to see how it all works."),
    h("a", { class: "button primary", href: consoleUrl(EXAMPLE, ref) }, "Open an example in the console"),
  );
}
