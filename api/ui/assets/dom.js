// Building and updating elements. Strings only ever become text nodes.

// Control characters, and those that change the direction of the text around them.
const unprintable = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export const printable = (text) => text.replace(unprintable, (c) => (c < ' ' ? String.fromCharCode(0x2400 + c.charCodeAt(0)) : '\ufffd'));

const handlers = ['onclick', 'onsubmit', 'onchange', 'oninput', 'onkeydown'];

// h makes an element from 'tag.class.class', optional attributes, and children.
// Children that are false, empty or missing are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const el = document.createElement(tag);
  if (classes.length) el.className = classes.join(' ');
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    // A handler that returned false would cancel its event, so its result is dropped.
    if (handlers.includes(name)) el[name] = (event) => void value(event);
    else if (name === 'style') el.style.cssText = value; // the policy forbids the attribute
    else if (value !== false && value != null) el.setAttribute(name, value === true ? '' : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) el.append(child);
    else if (child || child === 0) el.append(printable(String(child)));
  }
  return el;
}

// patch gives parent these children, and keeps each node that it can, so that
// focus, selection and scroll survive. A data-key tells rows apart.
export function patch(parent, ...children) {
  patchChildren(parent, h('div', children));
}

const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

function patchChildren(parent, model) {
  const reusable = Map.groupBy(parent.childNodes, kind);
  const pairs = [...model.childNodes].map((wanted) => [reusable.get(kind(wanted))?.shift(), wanted]);
  for (const nodes of reusable.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const [kept, wanted] of pairs) {
    if (kept) patchNode(kept, wanted);
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? wanted, next);
  }
}

function patchNode(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === 'style') node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  for (const name of handlers) node[name] = model[name];
  patchChildren(node, model);
}
