// Compares two definitions line by line.

import { h } from "../dom.js";

const CONTEXT_LINES = 2;
const SIGNS = { same: " ", deleted: "−", inserted: "+" };

/** The lines that differ, with a few around them; null if there are none. */
export function lineDiff(before, after) {
  const lines = align(before, after);
  const isShown = (position) =>
    lines.slice(Math.max(0, position - CONTEXT_LINES), position + CONTEXT_LINES + 1).some(([kind]) => kind !== "same");
  if (lines.every(([kind]) => kind === "same")) return null;
  return h(
    "div",
    { class: "lines" },
    lines.map(([kind, text], position) => {
      if (isShown(position)) return h("div", { class: kind }, `${SIGNS[kind]} ${text}`);
      return (position === 0 || isShown(position - 1)) && h("div", { class: "muted" }, "  ⋯");
    }),
  );
}

/** Keeps the longest sequence of lines that both have. */
function align(before, after) {
  const common = Array.from({ length: before.length + 1 }, () => new Uint32Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      common[i][j] = before[i] === after[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  for (let [i, j] = [0, 0]; i < before.length || j < after.length; ) {
    if (before[i] === after[j]) {
      lines.push(["same", before[i++]]);
      j++;
    } else if (j === after.length || (i < before.length && common[i + 1][j] >= common[i][j + 1])) {
      lines.push(["deleted", before[i++]]);
    } else {
      lines.push(["inserted", after[j++]]);
    }
  }
  return lines;
}
