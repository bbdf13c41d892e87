// A table's snapshots, as a timeline and a list.

import { records, scalar } from "../api.js";
import { h, link } from "../dom.js";
import { ago, counted, plusMinus, utc } from "../format.js";
import { atPlace, literal, name, plainName, sql } from "../sql.js";
import { consoleUrl } from "../urls.js";
import { stepChart } from "./charts.js";
import { list } from "./grid.js";
import { paged } from "./paging.js";
import { badge, empty } from "./panels.js";

const SNAPSHOTS_PER_PAGE = 10;
const MAX_PLOTTED = 120;
const TONES = { append: "good", delete: "bad", overwrite: "warn", replace: "info" };

export async function snapshots(parts, place) {
  const source = sql`${name(parts)}.snapshots`;
  const figure = (key) => sql`coalesce(TRY_CAST(summary[${key}] AS BIGINT), 0)`;
  const newest = (offset, size) =>
    records(
      sql`
    SELECT committed_at, snapshot_id, operation,
           ${figure("total-records")} AS stored,
           ${figure("added-records")} AS added,
           ${figure("deleted-records")} + ${figure("added-position-deletes")}
             - ${figure("removed-position-deletes")} + ${figure("added-equality-deletes")} AS deleted
    FROM ${source} ORDER BY committed_at DESC, snapshot_id LIMIT ${size} OFFSET ${offset}`,
      place,
    );
  const [total, plotted] = await Promise.all([
    scalar(sql`SELECT count(*) FROM ${source}`, place),
    newest(0, MAX_PLOTTED),
  ]);
  if (total === "0") return empty("Nothing has been written yet.");
  const page = async (offset, size) => ({ content: snapshotList(await newest(offset, size), parts, place), total });
  return [timeline(plotted.reverse(), total), paged({ key: "snapshots", size: SNAPSHOTS_PER_PAGE }, page)];
}

function timeline(snapshots, total) {
  const point = ({ stored, operation, committed_at }) => ({
    value: stored,
    tone: TONES[operation],
    title: `${operation} at ${utc(committed_at)}: ${counted(stored, "row")} stored`,
  });
  const which = snapshots.length < Number(total) ? `each of the last ${snapshots.length} snapshots` : "each snapshot";
  const ends = [snapshots[0], snapshots.at(-1)].map((snapshot) => utc(snapshot.committed_at));
  return stepChart(`Rows stored in data files after ${which}`, snapshots.map(point), ends);
}

function snapshotList(snapshots, parts, place) {
  const table = plainName(place.isFixed ? atPlace(parts, place) : parts);
  const travel = (id) => consoleUrl(sql`SELECT * FROM ${table} VERSION AS OF ${literal(id)} LIMIT 100`, place.ref);
  return list(
    [
      { title: "Snapshot", cell: ({ snapshot_id }) => link(travel(snapshot_id), h("code", {}, snapshot_id)) },
      { title: "Operation", cell: ({ operation }) => badge(operation, TONES[operation]) },
      {
        title: "Rows",
        kind: "number",
        cell: ({ operation, added, deleted }) => operation !== "replace" && plusMinus(added, deleted),
      },
      { title: "Committed", cell: ({ committed_at }) => ago(committed_at) },
    ],
    snapshots,
  );
}
