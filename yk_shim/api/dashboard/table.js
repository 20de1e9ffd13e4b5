// Tables, and the pages that they come in.

import { here, varied } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";

export const PAGE = 50;

/** A column has a `title` and `cell(row)`, and may have a `kind` (its class), a `head` and a `sort` value. */
export function table(label, columns, rows, keyOf, sorted) {
  columns = columns.filter(Boolean);
  const head = ({ title, head, kind, sort }) => {
    const order = sort !== undefined && sort === sorted && (["name", "newest"].includes(sort) ? "ascending" : "descending");
    const text = sort ? h("a", { href: varied({ sort }) }, head ?? title) : (head ?? title);
    return h("th", { scope: "col", class: kind, "aria-sort": order }, text);
  };
  const line = (row) =>
    h("tr", { key: keyOf(row) }, columns.map(({ title, kind, cell }) =>
      h("td", { class: kind, "data-title": title }, cell(row))));
  return h("table", { "aria-label": label }, h("thead", h("tr", columns.map(head))), h("tbody", rows.map(line)));
}

export function pager({ total, rows }, size = PAGE) {
  const offset = Number(here().params.offset ?? 0);
  const turn = (text, to, possible) =>
    h("a.control", { key: text, href: varied({ offset: (possible ? to : offset) || "" }), "aria-disabled": !possible && "true" }, text);
  const turns = total > size && [
    turn("Previous", Math.max(0, offset - size), offset > 0),
    turn("Next", offset + size, offset + size < total),
  ];
  const range = `${count(offset + 1)}–${count(offset + rows.length)} of ${count(total)}`;
  return h("nav.pager", { "aria-label": "Pages" }, h("span", range), turns);
}
