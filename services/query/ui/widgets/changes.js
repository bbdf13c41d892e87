// What differs between two commits: names, definitions and rows.

import { query, records, scalar } from "../api.js";
import { h, link, muted } from "../dom.js";
import { counted } from "../format.js";
import { atPlace, commas, identifier, literal, name, partsOf, sql } from "../sql.js";
import { tableUrl } from "../urls.js";
import { grid } from "./grid.js";
import { lineDiff } from "./lines.js";
import { paged, pagedItems } from "./paging.js";
import { badge, disclosure, empty, later } from "./panels.js";

const OBJECTS_PER_PAGE = 25;
const ROWS_PER_PAGE = 15;
/** Rows may be slow to compare, so only the first objects start open. */
const OPEN_AT_FIRST = 3;
const TONES = { created: "good", dropped: "bad", changed: "warn", renamed: "info" };

export async function changes(from, to) {
  const objects = await records(
    sql`SHOW DIFF ${from.ref} AT COMMIT ${from.commit} TO ${to.ref} AT COMMIT ${to.commit}`,
  );
  if (objects.length === 0) return empty("No table, view or namespace differs.");
  const entry = (object, position) => {
    const summary = [
      h("strong", {}, object.object),
      badge(object.change, TONES[object.change]),
      muted(object.type, object.renamed_from && `, was ${object.renamed_from}`),
    ];
    return disclosure(summary, () => details(object, from, to), position < OPEN_AT_FIRST);
  };
  return pagedItems({ key: "page", size: OBJECTS_PER_PAGE }, objects, (page) =>
    h("div", { class: "changes" }, page.map(entry)),
  );
}

function details({ object, type, change, renamed_from }, from, to) {
  const [oldName, newName] = [partsOf(renamed_from ?? object), partsOf(object)];
  const definitions = async () => {
    const [before, after] = await Promise.all([
      change === "created" ? [] : definition(type, oldName, from),
      change === "dropped" ? [] : definition(type, newName, to),
    ]);
    const lines = lineDiff(before, after);
    return lines && [h("h3", {}, type === "table" ? "Schema" : "Definition"), lines];
  };
  return [
    later(definitions),
    type === "table" && change !== "renamed" && later(() => changedRows(rowSource(change, newName, from, to))),
    type !== "namespace" && h("p", {}, link(tableUrl(newName, change === "dropped" ? from : to), `Open the ${type}`)),
  ];
}

/** A table's lines lose the comma or bracket at their ends, or a new last column would change its neighbour too. */
async function definition(type, parts, place) {
  if (type === "namespace") {
    const { rows } = await query(sql`DESCRIBE NAMESPACE ${name(parts)}`, place);
    return rows.slice(1).map(([key, value]) => `${key}: ${value}`);
  }
  const lines = (await scalar(sql`SHOW CREATE TABLE ${name(parts)}`, place)).split("\n");
  return type === "view" ? lines : lines.map((line) => line.replace(/^( {2}.*)[,)]$/, "$1"));
}

/** `table_changes` would refuse a name that was dropped and then given to another table. */
function rowSource(change, parts, from, to) {
  const all = (kind, place) => sql`(SELECT *, ${kind} AS _change_type FROM ${name(atPlace(parts, place))})`;
  if (change === "created") return all("insert", to);
  if (change === "dropped") return all("delete", from);
  return sql`table_changes(${literal(name(parts).text)}, ${`${from.ref}#${from.commit}`}, ${`${to.ref}#${to.commit}`})`;
}

async function changedRows(rows) {
  const [{ columns }, [{ inserted, deleted, total }]] = await Promise.all([
    query(sql`SELECT * FROM ${rows} LIMIT 0`),
    records(sql`
      SELECT count(*) FILTER (WHERE _change_type = 'insert') AS inserted,
             count(*) FILTER (WHERE _change_type = 'delete') AS deleted,
             count(*) AS total
      FROM ${rows}`),
  ]);
  if (total === "0") return h("h3", {}, "Rows", muted("none differ"));
  const own = columns.filter((column) => column.name !== "_change_type");
  // If the first column is a key, this puts a row's old version right above its new one.
  const [first, ...rest] = own.filter((column) => !column.nested).map((column) => identifier(column.name));
  const order = commas([first, sql`_change_type`, ...rest].filter(Boolean));
  const page = async (offset, size) => {
    const found = await query(sql`
      SELECT _change_type, ${commas(own.map((column) => identifier(column.name)))}
      FROM ${rows} ORDER BY ${order} LIMIT ${size} OFFSET ${offset}`);
    const signed = found.rows.map(([kind, ...values]) => [kind === "insert" ? "+" : "−", ...values]);
    const kind = ([sign]) => (sign === "+" ? "inserted" : "deleted");
    const content = grid({ columns: [{ name: "±" }, ...own], rows: signed }, kind);
    return { content: [content, found.more && empty("The rest of this page is too large to show.")], total };
  };
  return [
    h("h3", {}, "Rows", muted(`${counted(inserted, "row")} added, ${counted(deleted, "row")} deleted`)),
    paged({ size: ROWS_PER_PAGE }, page),
  ];
}
