// Draws the lines between commits. Each row has a drawing of its own, so rows can be added below.

import { svg } from "../dom.js";

const ROW_HEIGHT = 40;
const LANE_WIDTH = 18;
/** With more lanes than fit, they move closer. */
const MAX_WIDTH = 162;
const MARGIN = 8;
const COLOURS = 6;

/**
 * Gives each commit a lane. A lane waits for one commit, and is free again once that has come. The first is kept for
 * the `trunk` and its first parents. Commits come before their parents.
 */
export function layOut(commits, trunk) {
  const lanes = [{ hash: trunk, isDrawn: false }];
  const free = (justFreed = []) => {
    const found = lanes.findIndex((lane, position) => position > 0 && !lane && !justFreed.includes(position));
    return found < 0 ? lanes.length : found;
  };
  const waitingFor = (hash) => lanes.findIndex((lane) => lane?.hash === hash);
  const rows = commits.map(({ hash, parents }) => {
    const own = waitingFor(hash) < 0 ? free() : waitingFor(hash);
    const row = { own, isMerge: parents.length > 1, passing: [], arriving: [], leaving: [] };
    lanes.forEach((lane, position) => {
      if (lane?.isDrawn) (lane.hash === hash ? row.arriving : row.passing).push(position);
      if (lane?.hash === hash) lanes[position] = null;
    });
    parents.forEach((parent, order) => {
      // Branches that were cut from one commit share a lane, or hundreds of them would need hundreds.
      const shared = lanes.findIndex(
        (lane, position) => lane?.hash === parent && (order > 0 || (0 < position && position < own)),
      );
      const lane = shared >= 0 ? shared : order === 0 ? own : free(row.arriving);
      lanes[lane] = { hash: parent, isDrawn: true };
      row.leaving.push(lane);
    });
    return row;
  });
  return { rows, width: rows.reduce((most, row) => Math.max(most, row.own + 1), lanes.length) };
}

/** The drawing of one row of a layout that has `width` lanes. */
export function drawRow({ own, isMerge, passing, arriving, leaving }, width) {
  const step = Math.min(LANE_WIDTH, MAX_WIDTH / width);
  const [x, middle] = [(lane) => MARGIN + lane * step, ROW_HEIGHT / 2];
  const colour = (lane) => `lane-${lane === 0 ? 0 : 1 + ((lane - 1) % (COLOURS - 1))}`;
  const line = (from, top, to, bottom) => {
    const bend = (top + bottom) / 2;
    const d = `M${x(from)} ${top}C${x(from)} ${bend} ${x(to)} ${bend} ${x(to)} ${bottom}`;
    return svg("path", { class: colour(Math.max(from, to)), d });
  };
  return svg(
    "svg",
    { class: "lanes", width: x(width - 1) + MARGIN, height: ROW_HEIGHT, "aria-hidden": "true" },
    passing.map((lane) => line(lane, 0, lane, ROW_HEIGHT)),
    arriving.map((lane) => line(lane, 0, own, middle)),
    leaving.map((lane) => line(own, middle, lane, ROW_HEIGHT)),
    svg("circle", { class: `${colour(own)} ${isMerge ? "merge" : ""}`, cx: x(own), cy: middle, r: 4 }),
  );
}
