// Nodes.

import { link } from "../address.js";
import { bar, resourceChoice, resourceColumn, shownResources } from "../bars.js";
import { h } from "../dom.js";
import { count, figure, percent, plural } from "../format.js";
import { card, none, nothing, subject, tag, toolbar } from "../parts.js";
import { pager, table } from "../table.js";

export const title = "Nodes";
export const hint = "Search by name, label or taint";

export function load(ask, { params: { search, sort, offset } }) {
  return ask(["overview", "nodes"], { search, sort, offset });
}

export function render(page, { params }) {
  if (!page.rows.length) {
    return card(undefined, undefined, nothing("nodes", "The cluster has no nodes", "Pods wait until one joins."));
  }
  const cordoned = page.cordoned ? `, ${count(page.cordoned)} cordoned` : "";
  const summary = `${plural(page.total, "node")}${cordoned}. The bars show what the pods of all schedulers request.`;
  return [
    toolbar(h("p.muted", summary), resourceChoice(page.capacity)),
    card(undefined, undefined, list(page, params.sort || "name"), h("div.card-foot", pager(page))),
  ];
}

/** Its columns can be sorted if `sorted` is given. */
export function list({ rows, capacity }, sorted) {
  const column = (resource) => ({
    ...resourceColumn(resource), kind: "gauge", cell: (row) => gauge(resource, row),
    sort: sorted && ["vcore", "memory", "pods"].includes(resource) ? resource : undefined,
  });
  return table("Nodes", [
    { title: "Node", kind: "main", sort: sorted && "name", cell: name },
    ...[...shownResources(capacity), "pods"].map(column),
    { title: "Restrictions", kind: "tags", cell: restrictions },
  ], rows, (row) => row.name, sorted);
}

function name({ name, instanceType, zone }) {
  return subject(name, link("pods", { node: name, status: "running" }), [instanceType, zone].filter(Boolean).join(" · "));
}

function gauge(resource, row) {
  const [used = 0, max = 0] = [row.used[resource], row.capacity[resource]];
  if (!used && !max) return none();
  const figures = h("span", h("b", figure(resource, used)), ` of ${figure(resource, max)}`);
  return [h("div.ends", figures, h("span", percent(used, max))), bar(resource, { used, max })];
}

function restrictions({ cordoned, reserved, taints = [] }) {
  return [
    cordoned && tag("Cordoned", "warn"),
    reserved && tag("Reserved", "", "Kept for a pod that has waited long"),
    taints.map((taint) => tag(taint, "", `Taint ${taint}`)),
  ];
}
