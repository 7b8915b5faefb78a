// Writing to the page. Text only ever goes in as text, and styles only as custom properties.

export const byId = (id) => document.getElementById(id);

/** Unchanged text is left alone, so that a reader can select it. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Writes each text into the descendant that has its key for a class. */
export function writeCells(row, texts) {
  for (const [name, text] of Object.entries(texts)) write(row.querySelector(`.${name}`), text);
}

/** Gives a container one copy of the template for each item, reusing the rows it has. */
export function repeat(containerId, templateId, items, fill) {
  const container = byId(containerId);
  const blank = byId(templateId).content.firstElementChild;
  while (container.children.length > items.length) container.lastElementChild.remove();
  while (container.children.length < items.length) container.append(blank.cloneNode(true));
  items.forEach((item, index) => fill(container.children[index], item, index));
}

export function place(element, share) {
  element.style.setProperty("--at", `${100 * Math.min(Math.max(share, 0), 1)}%`);
}

/** Classes run from blue, the most important, to red. */
export function tint(element, position, classCount) {
  element.style.setProperty("--hue", 262 - (247 * position) / Math.max(classCount - 1, 1));
  return element;
}

export function label(row, name) {
  const element = row.querySelector(".name");
  write(element, name);
  element.title = name;
}
