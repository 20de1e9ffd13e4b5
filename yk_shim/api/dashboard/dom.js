// Building elements, and bringing the page up to date in place. A string only ever becomes a text node.

/** `h("a.name", {href}, "text")`. `key` identifies an element among its siblings; `style` is a map of properties. */
export function h(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const { key, style = {}, class: more, ...attributes } = contents[0]?.constructor === Object ? contents.shift() : {};
  if (classes.length || more) element.className = [...classes, more].filter(Boolean).join(" ");
  if (key !== undefined) element.dataset.key = key;
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(contents));
  return element;
}

// Read once for each update, since reading it makes the browser lay the page out.
let selected;

/** Gives `parent` these contents. The nodes that it has are kept, and with them focus, selection and scroll. */
export function show(parent, ...contents) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const stops = () => [...parent.querySelectorAll("a[href]")];
  const place = focused ? stops().indexOf(focused) : -1;
  selected = getSelection().type === "Range" ? getSelection().getRangeAt(0) : undefined;
  patchChildren(parent, h("div", contents));
  if (focused && !focused.isConnected) {
    const left = stops();
    left[Math.min(place, left.length - 1)]?.focus({ preventScroll: true });
  }
}

function present(contents) {
  return contents.flat(Infinity).filter((each) => each !== undefined && each !== null && each !== false && each !== "");
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = [...model.childNodes].map((wanted) => {
    const kept = spare.get(identity(wanted))?.shift();
    return kept ? patch(kept, wanted) : wanted;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    // A node that is moved loses its focus and selection, so the others move around it.
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data && !isSelected(node)) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === "style") node.style.cssText = value; // The content security policy forbids the attribute.
    else node.setAttribute(name, value);
  }
  patchChildren(node, model);
  return node;
}

function isSelected(node) {
  return selected?.intersectsNode(node);
}

function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}
