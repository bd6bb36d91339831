// Makes a part of the page read as its fresh copy, without disturbing a field that a person is using.
//
// A field that is taken out of the document loses its focus, its caret and a tablet's keyboard, and the next
// letters would act as shortcuts. So some elements are anchors: they and their ancestors stay where they
// are, and everything around them is replaced.

import { actionOf, fieldsOf, hasDraft, isTyping, keyOf, restore } from "./drafts.js";
import { findAll } from "./tab.js";

export function patch(shown, fresh) {
  const anchors = anchorsOf(shown, fresh);
  if (!anchors.has(shown)) replaceAround(anchors, shown, fresh);
  restore(shown);
}

// Each anchor, with the element of the fresh copy that shows where it belongs.
function anchorsOf(shown, fresh) {
  const twins = new Map(fieldsOf(fresh).map((field) => [keyOf(field), field]));
  const anchors = new Map();
  for (const field of fieldsOf(shown)) {
    const twin = twins.get(keyOf(field));
    const isInUse = field === document.activeElement && isTyping();
    if (twin && (isInUse || hasDraft(field) || twin.isEqualNode(field))) {
      anchors.set(field, twin);
    } else if (hasDraft(field) && isTyping(field) && !field.options) {
      // The agent no longer offers this field. Its form stays, so that the text is not lost from view.
      field.form.classList.add("outdated");
      anchors.set(field.form, fresh.ownerDocument.getElementById(field.form.parentNode.closest("[id]")?.id));
    }
  }
  for (const box of findAll("[type=checkbox][id]:not([name])", shown)) {
    const twin = fresh.ownerDocument.getElementById(box.id);
    if (twin && twin.dataset.group === box.dataset.group) twin.checked = box.checked;
  }
  // A click that has begun on a button must end on the same one.
  for (const form of findAll("form", shown)) {
    const twin = findAll("form", fresh).find((each) => actionOf(each) === actionOf(form) && each.isEqualNode(form));
    if (twin) anchors.set(form, twin);
  }
  return anchors;
}

function replaceAround(anchors, shown, fresh) {
  const nodes = fresh ? [...fresh.childNodes] : [];
  if (fresh) copyAttributes(shown, fresh);
  for (const child of [...shown.children]) {
    const held = [...anchors.keys()].filter((anchor) => child.contains(anchor));
    if (!held.length) continue;
    const isTwin = (node) => node.nodeName === child.nodeName && held.some((each) => node.contains(anchors.get(each)));
    const place = nodes.findIndex(isTwin);
    if (!anchors.has(child)) replaceAround(anchors, child, nodes[place]);
    else if (place >= 0 && child.matches("input, textarea")) takeDefault(child, nodes[place]);
    if (place >= 0) nodes[place] = child;
    else nodes.push(child);
  }
  for (const node of [...shown.childNodes]) if (!nodes.includes(node)) node.remove();
  let next = shown.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

function takeDefault(field, twin) {
  copyAttributes(field, twin);
  if (field.defaultValue !== twin.defaultValue) field.defaultValue = twin.defaultValue;
}

// Whether <details> is open is the reader's choice.
function copyAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}
