// All that decides what is shown is in the address, after the #. So every view is a link, behind any prefix.

/** `#/pods/team/web-1?search=x` has the path ["pods", "team", "web-1"] and the params {search: "x"}. */
export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const params = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { path: path.split("/").filter(Boolean).map(decoded), params };
}

export function link(path, params = {}) {
  return `#/${pathAndQuery([path].flat(), params)}`;
}

/** This view with other params, from its first page. */
export function varied(changes) {
  const { path, params } = here();
  return link(path, { ...params, offset: "", ...changes });
}

export function pathAndQuery(path, params) {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== "");
  return path.map(encodeURIComponent).join("/") + (given.length ? `?${new URLSearchParams(given)}` : "");
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // A stray %, in an address that was typed.
  }
}
