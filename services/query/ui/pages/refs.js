// All branches and tags.

import { call, records, scalar } from "../api.js";
import { h, link, linkButton } from "../dom.js";
import { ago, shortHash } from "../format.js";
import { sql } from "../sql.js";
import { parameter, url } from "../urls.js";
import { list } from "../widgets/grid.js";
import { paged, searchBox } from "../widgets/paging.js";
import { empty, heading } from "../widgets/panels.js";
import { refLabel } from "../widgets/refs.js";

const REFS_PER_PAGE = 50;

export function refsPage() {
  const search = parameter("search").toLowerCase();
  const matching = sql`system.refs WHERE strpos(lower(name), ${search}) > 0 OR hash = ${search}`;
  const page = async (offset, size) => {
    const [total, refs] = await Promise.all([
      scalar(sql`SELECT count(*) FROM ${matching}`),
      records(sql`SELECT * FROM ${matching} ORDER BY name <> 'main', type, name LIMIT ${size} OFFSET ${offset}`),
    ]);
    return { content: refs.length > 0 ? await refList(refs) : empty("No branch or tag has such a name."), total };
  };
  return [
    heading("Branches and tags", searchBox("Part of a name")),
    h("section", { class: "card" }, paged({ key: "page", size: REFS_PER_PAGE }, page)),
  ];
}

async function refList(refs) {
  const head = async (hash) => [hash, (await call("graph", { heads: [hash], limit: 1 })).commits[0]];
  const heads = new Map(await Promise.all([...new Set(refs.map((ref) => ref.hash))].map(head)));
  const actions = ({ name }) =>
    h(
      "span",
      { class: "actions" },
      name !== "main" && linkButton(url("compare", { from: "main", to: name }), "Compare"),
      linkButton(url("history", { ref: name }), "History"),
    );
  return list(
    [
      { title: "Name", cell: refLabel },
      { title: "Type", cell: (ref) => ref.type.toLowerCase() },
      {
        title: "Head",
        cell: ({ name, hash }) => link(url("commit", { ref: name, hash }), h("code", {}, shortHash(hash))),
      },
      { title: "Message", kind: "prose", cell: (ref) => heads.get(ref.hash).message },
      { title: "Committed", cell: (ref) => ago(heads.get(ref.hash).time) },
      { title: "Open", kind: "number", cell: actions },
    ],
    refs,
  );
}
