// Views describe a page with `h`, and `patch` changes only what differs, so that focus, scrolling
// and selected text outlast an update. A string only ever becomes a text node.

/** `h("a.quiet", {href}, "text")`. Lists of children are flattened, and false leaves a gap. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...rest } = properties ?? {};
  rest.class = [...classes, rest.class].filter(Boolean).join(" ") || null;
  return { tag, key, properties: rest, children: children.flat(Infinity) };
}

const drawn = new WeakMap();

export function patch(root, ...children) {
  const focused = document.activeElement;
  patchChildren(root, children.flat(Infinity));
  // A row that moves loses the focus.
  if (focused?.isConnected && document.activeElement === document.body) {
    focused.focus({ preventScroll: true });
  }
}

function patchChildren(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.id, node]));
  const nodes = children.map((child, index) => {
    const id = child?.key == null ? `${child?.tag}@${index}` : `${child.tag}#${child.key}`;
    const node = unused.get(id) ?? (child?.tag ? document.createElement(child.tag) : new Text());
    unused.delete(id);
    if (child?.tag) {
      patchProperties(node, drawn.get(node)?.properties ?? {}, child.properties);
      patchChildren(node, child.children);
    } else {
      const text = child === false ? "" : String(child ?? "");
      if (node.data !== text) node.data = text;
    }
    drawn.set(node, { id, properties: child?.properties });
    return node;
  });
  for (const node of unused.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchProperties(element, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value == null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}
