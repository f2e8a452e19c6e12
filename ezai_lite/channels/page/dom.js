// The only code that makes elements. Whatever a model, a tool or a user wrote becomes a text node, never markup.
//
// A view describes what should be there, with `h`. `patch` changes only what differs, so a redraw keeps the focus,
// the selection, what is typed and the button that is being pressed.

export const $ = (id) => document.getElementById(id);

class View {
  constructor(tag, properties, children) {
    Object.assign(this, { tag, properties, children });
  }
}

const shownBy = new WeakMap(); // the View that each element shows

// h("button.primary", { onclick }, "Send"). An element with a `key` is never reused for another key.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) properties.className = classes.join(" ");
  return new View(tag, properties, children.flat(Infinity).filter(Boolean));
}

export function patch(parent, ...views) {
  const wanted = h("", views).children;
  const spare = new Map(); // by kind, last first
  for (const node of [...parent.childNodes].reverse()) {
    const kind = kindOf(shownBy.get(node));
    if (spare.has(kind)) spare.get(kind).push(node);
    else spare.set(kind, [node]);
  }
  const nodes = wanted.map((view) => update(spare.get(kindOf(view))?.pop(), view));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function kindOf(view) {
  if (!(view instanceof View)) return "text";
  return `${view.tag} ${view.properties.key ?? view.properties.className?.split(" ")[0] ?? ""}`;
}

function update(node, view) {
  if (!(view instanceof View)) {
    node ??= document.createTextNode("");
    if (node.data !== String(view)) node.data = view;
    return node;
  }
  node ??= document.createElement(view.tag);
  const before = shownBy.get(node);
  if (before === view) return node;
  shownBy.set(node, view);
  for (const name in before?.properties) {
    if (!(name in view.properties)) unset(node, name);
  }
  for (const [name, value] of Object.entries(view.properties)) {
    if (name === "style") Object.entries(value).forEach((pair) => node.style.setProperty(...pair));
    else if (name !== "key" && node[name] !== value) node[name] = value;
  }
  patch(node, view.children);
  return node;
}

function unset(node, name) {
  if (name.startsWith("on") || name.startsWith("aria")) node[name] = null;
  else node.removeAttribute(name === "className" ? "class" : name);
}
