// Long lists, a page at a time.

import { button, h, muted } from "../dom.js";
import { count } from "../format.js";
import { changed, go, parameter } from "../urls.js";
import { refill, spinner } from "./panels.js";

/**
 * `load(offset, size)` gives a page's `content` and the `total` number of items. With a `key`, the page's number is
 * that parameter of the URL. The element has a method `reload`.
 */
export function paged({ key, size }, load) {
  const asked = Number(key && parameter(key));
  let [page, last] = [Number.isSafeInteger(asked * size) && asked > 1 ? Math.floor(asked) : 1, 1];
  const [body, range] = [h("div", {}, spinner()), muted()];
  const [previous, next] = [button("Previous", () => turn(-1)), button("Next", () => turn(1))];
  const pager = h("div", { class: "pager", hidden: true }, range, previous, next);

  async function loadPage() {
    const wanted = page;
    const { content, total } = await load((wanted - 1) * size, size);
    if (wanted !== page) return null;
    last = Math.max(1, Math.ceil(Number(total) / size));
    if (page > last) {
      page = last;
      return loadPage();
    }
    const [start, end] = [(page - 1) * size + 1, Math.min(page * size, Number(total))];
    range.textContent = `${count(start)}–${count(end)} of ${count(total)}`;
    // A button that is really disabled would lose the keyboard's focus.
    previous.ariaDisabled = page === 1;
    next.ariaDisabled = page === last;
    pager.hidden = last === 1;
    return content;
  }

  function turn(step) {
    if (page + step < 1 || page + step > last) return;
    page += step;
    if (key) history.pushState(null, "", changed({ [key]: page > 1 && page }));
    refill(body, loadPage);
  }

  const reload = () => refill(body, loadPage);
  return Object.assign(h("div", {}, reload(), pager), { reload });
}

/** The same for items that are all at hand. */
export function pagedItems(options, items, render) {
  return paged(options, (offset, size) => ({
    content: render(items.slice(offset, offset + size)),
    total: items.length,
  }));
}

/** A box whose text is the URL's parameter `search`. */
export function searchBox(label) {
  const input = h("input", {
    id: "search",
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: parameter("search"),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(changed({ search: input.value, page: null }));
  };
  return h("form", { role: "search", onsubmit }, input, h("button", {}, "Search"));
}
