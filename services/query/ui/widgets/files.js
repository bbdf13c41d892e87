// A table's data files, as a plot of their sizes and a list.

import { records } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, counted } from "../format.js";
import { name, sql } from "../sql.js";
import { barChart } from "./charts.js";
import { list } from "./grid.js";
import { paged } from "./paging.js";
import { empty } from "./panels.js";

const FILES_PER_PAGE = 10;
/** Where each bar but the last ends. */
const LIMITS = [12, 14, 16, 18, 20, 22, 24, 26, 28].map((power) => 2 ** power);

export async function files(parts, place) {
  const source = sql`${name(parts)}.data_files`;
  const bar = LIMITS.reduce((sum, limit) => sql`${sum} + CAST(file_size_in_bytes >= ${limit} AS INT)`, sql`0`);
  const groups = await records(sql`SELECT ${bar} AS bar, count(*) AS files FROM ${source} GROUP BY 1`, place);
  const total = groups.reduce((sum, group) => sum + Number(group.files), 0);
  if (total === 0) return empty("There are no data files.");
  const page = async (offset, size) => {
    const found = await records(
      sql`
      SELECT file_path, record_count, file_size_in_bytes FROM ${source}
      ORDER BY file_size_in_bytes DESC, file_path LIMIT ${size} OFFSET ${offset}`,
      place,
    );
    return { content: fileList(found), total };
  };
  return [histogram(groups), paged({ key: "files", size: FILES_PER_PAGE }, page)];
}

function histogram(groups) {
  const bars = [0, ...LIMITS].map((start, position) => {
    const value = groups.find((group) => Number(group.bar) === position)?.files ?? 0;
    const range = position < LIMITS.length ? `to under ${bytes(LIMITS[position])}` : "or more";
    return { value, label: bytes(start), title: `${counted(value, "file")} of ${bytes(start)} ${range}` };
  });
  return barChart("Data files by size, from each bar's label up to the next", bars);
}

function fileList(found) {
  const path = ({ file_path }) => h("code", { title: file_path }, file_path.split("/data/").at(-1));
  return list(
    [
      { title: "File", kind: "clipped", cell: path },
      { title: "Rows", kind: "number", cell: (file) => count(file.record_count) },
      { title: "Size", kind: "number", cell: (file) => bytes(file.file_size_in_bytes) },
    ],
    found,
  );
}
