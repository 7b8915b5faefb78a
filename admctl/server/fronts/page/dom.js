// Writing to the page. Text only ever goes in as text, and styles only as custom properties.

export const byId = (id) => document.getElementById(id);

const SVG_TAGS = ["path", "text"];
const RTL = "\\u0590-\\u08ff\\u202a-\\u202e\\ufb1d-\\ufdff\\ufe70-\\ufefc";
const RTL_RUN = new RegExp(`([${RTL}](?:[${RTL} ]*[${RTL}])?)`);

/** `h("td.limit", {title: "…", "--at": "40%"}, ...children)`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...nodes(rest));
  return element;
}

/** Children may be nested in arrays, and those that are false or empty are left out. */
const nodes = (children) =>
  children.flat(Infinity).filter(Boolean).map((it) => (it instanceof Node ? it : new Text(it)));

/** Gives an element these children. It changes only what differs, to keep focus and selection. */
export const show = (id, ...children) => patch(byId(id), nodes(children));

function patch(parent, wanted) {
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName || node instanceof Text) old.replaceWith(node);
    else patchElement(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name === "style") old.style.cssText = value; // the content policy forbids the attribute
    else old.setAttribute(name, value);
  }
  patch(old, [...wanted.childNodes]);
}

/** A sentence whose right-to-left names cannot reorder the numbers beside them. */
export const prose = (text) => text.split(RTL_RUN).map((it, at) => (at % 2 ? h("bdi", it) : it));

export const joined = (parts) => parts.filter(Boolean).map((it, at) => [at && " · ", it]);

export const along = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;

/** Classes run from blue, the most important, to red. */
export const tint = (position, { length }) => ({
  "--hue": 262 - (247 * position) / Math.max(length - 1, 1),
});

/** Names wrap and are never cut, since two may differ only at the end. */
export const nameTag = (name) => h("span.name", h("bdi", name));

/** The page's address holds the reader's choices, so that a reload or a link keeps them. */
export const chosen = (key) => new URLSearchParams(location.search).get(key) ?? "";

export function choose(key, value) {
  const address = new URL(location);
  if (value) address.searchParams.set(key, value);
  else address.searchParams.delete(key);
  history.replaceState(null, "", address);
}
