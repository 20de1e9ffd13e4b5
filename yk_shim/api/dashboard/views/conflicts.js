// Metadata conflicts, by namespace and owner.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { card, none, nothing, podLink, sources, subject, tag, toolbar } from "../parts.js";
import { pager, table } from "../table.js";

export const title = "Conflicts";
export const hint = "Search by namespace, owner or value";

export function load(ask, { params: { search, offset } }) {
  return ask(["overview", "conflicts"], { search, offset });
}

export function render(page) {
  if (!page.rows.length) {
    const advice = "No running, waiting or lately rejected pod states two application ids or two queues.";
    return card(undefined, undefined, nothing("conflicts", "No metadata conflicts", advice));
  }
  const namespaces = [...Map.groupBy(page.rows, (row) => row.namespace)];
  return [
    toolbar(h("p.muted", `${plural(page.pods, "pod")} in ${plural(page.namespaces, "namespace")} `,
      `state${page.pods === 1 ? "s" : ""} two application ids or two queues. Remove the source that loses, or make the values equal.`)),
    namespaces.map(([namespace, rows]) => card(namespace, policy(rows[0].policy), list({ rows }))),
    pager(page),
  ];
}

const policy = (mode) => (mode === "reject" ? tag("New pods are rejected", "bad") : tag("New pods get a warning", "warn"));

export function list({ rows }) {
  const pods = (title, field) => ({ title, kind: "number", cell: (row) => (row[field] ? count(row[field]) : none()) });
  return table("Conflicts", [
    { title: "Owner", kind: "main", cell: owner },
    { title: "Sources", kind: "prose", cell: (row) => row.conflicts.map((conflict) => sources(conflict.sources)) },
    pods("Running", "running"),
    pods("Waiting", "waiting"),
    pods("Rejected", "rejected"),
  ], rows, (row) => `${row.namespace}/${row.ownerKind}/${row.ownerName}`);
}

function owner(row) {
  return subject(row.ownerName, podLink(row.namespace, row.pod), `${row.ownerKind} in ${row.namespace}`);
}
