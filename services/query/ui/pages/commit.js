// One commit, and what it changed.

import { call, resolve } from "../api.js";
import { h, link, linkButton } from "../dom.js";
import { ago, shortHash, utc } from "../format.js";
import { parameter, revisionOf, url } from "../urls.js";
import { changes } from "../widgets/changes.js";
import { card, empty, facts, heading, later } from "../widgets/panels.js";

export async function commitPage() {
  const place = await resolve(`${parameter("ref") || "main"}#${parameter("hash")}`);
  const { commits } = await call("graph", { heads: [place.commit], limit: 1 });
  const [{ hash, parents, author, time, message }] = commits;
  const parentLink = (parent, position) => [
    position > 0 && " and ",
    link(url("commit", { ref: place.ref, hash: parent }), h("code", {}, shortHash(parent))),
  ];
  return [
    heading(
      `Commit ${shortHash(hash)}`,
      linkButton(url("tables", { ref: revisionOf(place) }), "Tables at this commit"),
    ),
    h(
      "section",
      { class: "card" },
      h("p", { class: "commit-message" }, message || "(no message)"),
      facts([
        author && ["Author", author],
        ["Time", [utc(time), ", ", ago(time)]],
        ["Hash", h("code", {}, hash)],
        parents.length > 0 && [parents.length > 1 ? "Parents" : "Parent", parents.map(parentLink)],
      ]),
    ),
    card(
      "Changes",
      parents.length > 0
        ? later(() => changes({ ...place, commit: parents[0], isFixed: true }, place))
        : empty("This is the lake's first commit."),
    ),
  ];
}
