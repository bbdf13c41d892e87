// Two refs side by side, and the merge of the second into the first.

import { resolve } from "../api.js";
import { button, h, muted } from "../dom.js";
import { shortHash } from "../format.js";
import { go, parameter, url } from "../urls.js";
import { changes } from "../widgets/changes.js";
import { mergePreview } from "../widgets/merge.js";
import { card, empty, heading, later } from "../widgets/panels.js";
import { allRefs, refPicker, shortRevision } from "../widgets/refs.js";

export async function comparePage() {
  const [from, to, refs] = [parameter("from") || "main", parameter("to"), await allRefs()];
  const open = (choice) => go(url("compare", { from, to, ...choice }));
  const hint = refs.length > 1
    ? "Choose a branch or tag to see how it differs, and to merge it."
    : ["There is only main so far. Make a branch with ", h("code", {}, "CREATE BRANCH dev"), " in the SQL console."];
  return [
    heading("Compare",
      refPicker({ id: "from", label: "Base", refs, value: from, onpick: (ref) => open({ from: ref }) }),
      refPicker({ id: "to", label: "With", refs, value: to, none: "Choose a ref", onpick: (ref) => open({ to: ref }) }),
      button("Swap", () => open({ from: to, to: from }), { id: "swap", disabled: !to })),
    to ? later(() => comparison(from, to, refs)) : h("section", { class: "card" }, empty(hint)),
  ];
}

async function comparison(from, to, refs) {
  const [base, other] = await Promise.all([resolve(from), resolve(to)]);
  const at = (place) => [`${place.ref} at `, h("code", {}, shortHash(place.commit))];
  const note = muted("from ", at(base), " to ", at(other));
  const differences = card("Differences", later(() => changes(base, other)), note);
  const takesMerges = refs.some((ref) => ref.name === from && ref.type === "BRANCH");
  const preview = () => mergePreview(other, from, () => note.append(", before the merge"));
  return [
    from !== to && card(`Merge ${shortRevision(to)} into ${shortRevision(from)}`,
      takesMerges ? later(preview) : empty("Only a branch can take a merge."),
      takesMerges && muted(`what ${other.ref} has done since the two parted`)),
    differences,
  ];
}
