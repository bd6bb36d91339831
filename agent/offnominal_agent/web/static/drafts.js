// Text that is typed and not saved yet. It is kept by its form and field, until the agent has taken it.

import { findAll, recall, remember } from "./tab.js";

const FIELDS = "form :is(input, textarea, select)[name]:not([type=hidden], [type=submit], [type=button])";
const isChoice = (field) => field.matches("[type=checkbox], [type=radio]");
// A field named "action", "id" or "method" hides the form's property of that name.
export const actionOf = (form) => form.getAttribute("action");
export const fieldsOf = (root) => findAll(FIELDS, root);
export const isTyping = (target = document.activeElement) =>
  target.matches("input, textarea, select") && !isChoice(target);

// The same for a field and for its twin in a fresh copy of the page.
export function keyOf(field) {
  const name = (each) =>
    JSON.stringify([actionOf(each.form), each.form.getAttribute("id"), each.name, isChoice(each) && each.value]);
  const namesakes = fieldsOf(field.ownerDocument).filter((each) => name(each) === name(field));
  return name(field) + namesakes.indexOf(field);
}

const isKept = (field) => field.matches(FIELDS) && field.form.matches("[method=post]:not(:has([type=password]))");
const valueOf = (field) => (isChoice(field) ? field.checked : field.value);

function defaultOf(field) {
  if (isChoice(field)) return field.defaultChecked;
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

const isEdited = (field) => valueOf(field) !== defaultOf(field);

function edit(change) {
  const drafts = recall("drafts", {});
  change(drafts);
  remember("drafts", drafts);
}

export const hasDraft = (field) => isKept(field) && keyOf(field) in recall("drafts", {});

// A form's drafts, by key.
export function draftsOf(form) {
  return Object.fromEntries(fieldsOf(form).filter(hasDraft).map((field) => [keyOf(field), valueOf(field)]));
}

// These have been saved. What was typed while they were on their way stays a draft.
export function settle(sent) {
  edit((drafts) => Object.keys(sent).forEach((key) => drafts[key] === sent[key] && delete drafts[key]));
}

// These were saved, and have been undone.
export function giveBack(sent) {
  remember("drafts", { ...sent, ...recall("drafts", {}) });
}

// Makes each field read as its draft, or else as the agent has it.
export function restore(root = document) {
  edit((drafts) => {
    for (const field of fieldsOf(root).filter(isKept)) {
      const key = keyOf(field);
      if (drafts[key] === defaultOf(field)) delete drafts[key];
      const wanted = drafts[key] ?? defaultOf(field);
      if (valueOf(field) !== wanted) field[isChoice(field) ? "checked" : "value"] = wanted;
      field.classList.toggle("unsaved", key in drafts);
    }
  });
}

function record(fields) {
  edit((drafts) => {
    for (const field of fields.filter(isKept)) {
      if (isEdited(field)) drafts[keyOf(field)] = valueOf(field);
      else delete drafts[keyOf(field)];
      field.classList.toggle("unsaved", isEdited(field));
    }
  });
}

export function keepDrafts() {
  // On a slow line, someone may begin to type before this script has come.
  record(fieldsOf(document).filter((field) => isEdited(field) && !hasDraft(field)));
  restore();
  // Choosing one radio button clears its fellows, which get no event.
  document.addEventListener("input", ({ target }) => record(target.type === "radio" ? findAll("[type=radio]") : [target]));
}
