// Maintenance jobs, running and recent.

import { isAbort, pageSignal, query, records, scalar } from "../api.js";
import { button, fill, h, link, muted } from "../dom.js";
import { ago, bytes, count, duration } from "../format.js";
import { partsOf, sql } from "../sql.js";
import { tableUrl } from "../urls.js";
import { list } from "../widgets/grid.js";
import { paged } from "../widgets/paging.js";
import { badge, empty, failure, heading } from "../widgets/panels.js";

const JOBS_PER_PAGE = 50;
const REFRESH_MILLISECONDS = 2000;
const TONES = { running: "info", cancelling: "warn", succeeded: "good", failed: "bad" };

export function jobsPage() {
  const [signal, problem] = [pageSignal(), h("div")];
  let timer;
  const cancel = (job) =>
    query(sql`CALL system.cancel_job(${job.id})`).then(
      () => jobs.reload(),
      (error) => isAbort(error) || fill(problem, failure(error)),
    );
  // A refresh would take the focus from under the keyboard.
  const refresh = () => {
    if (jobs.querySelector("table:focus-within")) timer = setTimeout(refresh, REFRESH_MILLISECONDS);
    else jobs.reload();
  };
  const jobs = paged({ key: "page", size: JOBS_PER_PAGE }, async (offset, size) => {
    const [total, found] = await Promise.all([
      scalar(sql`SELECT count(*) FROM system.jobs`),
      records(sql`
        SELECT * FROM system.jobs
        ORDER BY ended_at IS NOT NULL, started_at DESC, id LIMIT ${size} OFFSET ${offset}`),
    ]);
    clearTimeout(timer);
    if (found.some((job) => job.ended_at === null)) timer = setTimeout(refresh, REFRESH_MILLISECONDS);
    const none = "No job has run yet. Tarn compacts tables, expires snapshots and collects garbage when there is need.";
    return { content: found.length > 0 ? jobList(found, cancel) : empty(none), total };
  });
  signal.addEventListener("abort", () => clearTimeout(timer));
  return [
    heading(
      "Jobs",
      button("Refresh", () => jobs.reload()),
    ),
    problem,
    h("section", { class: "card" }, jobs),
  ];
}

function jobList(jobs, cancel) {
  const table = ({ table_name, branch }) =>
    table_name
      ? [link(tableUrl(partsOf(table_name), { ref: branch }), table_name), muted(` on ${branch}`)]
      : muted("whole lake");
  const took = (job) =>
    duration(Math.max(0, (job.ended_at ? new Date(job.ended_at) : new Date()) - new Date(job.started_at)));
  const progress = (job) =>
    h(
      "span",
      { class: "actions" },
      h("progress", { value: job.progress, "aria-label": "Progress" }),
      job.state === "running" && button("Cancel", () => cancel(job)),
    );
  return list(
    [
      { title: "Procedure", cell: (job) => h("code", { title: `Job ${job.id}` }, job.procedure) },
      { title: "Table", cell: table },
      { title: "State", cell: (job) => badge(job.state, TONES[job.state]) },
      {
        title: "Started",
        cell: (job) => [ago(job.started_at), muted(job.automatic === "true" ? ", by itself" : ", by a call")],
      },
      { title: "Took", kind: "number", cell: took },
      {
        title: "Result",
        kind: "prose",
        cell: (job) => (job.ended_at === null ? progress(job) : (job.error ?? outcome(job.result))),
      },
    ],
    jobs,
  );
}

/** `result` is a map of counts, such as `{added_data_files_count: 1}`. */
function outcome(result) {
  const counts = [...result.matchAll(/(\w+?)(?:_count)?: ([1-9]\d*)/g)];
  const describe = ([, key, value]) =>
    key.includes("bytes")
      ? `${key.replaceAll("_", " ").replace("bytes", "size")}: ${bytes(value)}`
      : `${key.replaceAll("_", " ")}: ${count(value)}`;
  return counts.map(describe).join(", ") || muted("nothing to do");
}
