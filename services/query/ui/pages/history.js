// The commit graph of all refs, or of one.

import { call, isAbort, resolve } from "../api.js";
import { button, fill, h, link, linkButton, muted } from "../dom.js";
import { ago, count, shortHash } from "../format.js";
import { go, parameter, url } from "../urls.js";
import { drawRow, layOut } from "../widgets/graph.js";
import { card, failure, heading } from "../widgets/panels.js";
import { allRefs, refLabel, refPicker } from "../widgets/refs.js";
import { welcome } from "../widgets/welcome.js";

const COMMITS_PER_PAGE = 50;
const LABELS_PER_COMMIT = 3;
const REFS_IN_SIDEBAR = 10;

export async function historyPage() {
  const chosen = parameter("ref");
  const [refs, place] = await Promise.all([allRefs(), chosen && resolve(chosen)]);
  const heads = place ? [{ name: place.ref, hash: place.commit }] : refs;
  const first = await call("graph", { heads: heads.map((head) => head.hash), limit: COMMITS_PER_PAGE });
  const onpick = (ref) => go(url("history", { ref }));
  const isNew = !chosen && first.commits.length === 1;
  return [
    heading("History", refPicker({ id: "ref", label: "Show", refs, value: chosen, none: "All refs", onpick })),
    isNew && welcome("This lake is empty"),
    h(
      "div",
      { class: "with-sidebar" },
      card("Commits", commitList(first, heads, refs)),
      h("div", {}, sidebar("Branches", "BRANCH", refs), sidebar("Tags", "TAG", refs)),
    ),
  ];
}

function commitList({ commits, rest }, heads, refs) {
  const [rows, problem, labels] = [h("ol", { class: "commits" }), h("div"), Map.groupBy(refs, (ref) => ref.hash)];
  // A commit is opened through a ref that reaches it.
  const reachedBy = new Map(heads.toReversed().map((head) => [head.hash, head.name]));
  const older = button("Show older commits", async () => {
    older.disabled = true;
    try {
      const [page, shown] = [await call("graph", { heads: rest, limit: COMMITS_PER_PAGE }), commits.length];
      [commits, rest] = [commits.concat(page.commits), page.rest];
      draw();
      rows.children[shown].querySelector("a").focus();
    } catch (error) {
      if (!isAbort(error)) fill(problem, failure(error));
    }
    older.disabled = false;
  });
  const footer = h("div", { class: "pager" }, older);

  function draw() {
    const layout = layOut(commits, heads[0].hash);
    fill(problem);
    fill(
      rows,
      commits.map((commit, position) => {
        const ref = reachedBy.get(commit.hash);
        commit.parents.filter((parent) => !reachedBy.has(parent)).forEach((parent) => reachedBy.set(parent, ref));
        return h(
          "li",
          {},
          drawRow(layout.rows[position], layout.width),
          describe(commit, ref, labels.get(commit.hash) ?? []),
        );
      }),
    );
    footer.hidden = rest.length === 0;
  }

  draw();
  return [rows, problem, footer];
}

function describe({ hash, message, author, time }, ref, labels) {
  return [
    h(
      "span",
      { class: "subject" },
      h("a", { class: "message", href: url("commit", { ref, hash }), title: message }, message || "(no message)"),
      labels.slice(0, LABELS_PER_COMMIT).map(refLabel),
      labels.length > LABELS_PER_COMMIT &&
        link(url("refs", { search: hash }), `+${count(labels.length - LABELS_PER_COMMIT)}`),
    ),
    h("span", { class: "author" }, author),
    h("code", {}, shortHash(hash)),
    ago(time),
  ];
}

function sidebar(title, type, refs) {
  const members = refs.filter((ref) => ref.type === type);
  const item = ({ name }) =>
    h(
      "li",
      {},
      link(url("history", { ref: name }), name),
      name !== "main" && linkButton(url("compare", { from: "main", to: name }), "Compare"),
    );
  const all =
    members.length > REFS_IN_SIDEBAR ? link(url("refs"), `All ${count(members.length)}`) : muted(members.length);
  return (
    members.length > 0 && card(title, h("ul", { class: "sidebar" }, members.slice(0, REFS_IN_SIDEBAR).map(item)), all)
  );
}
