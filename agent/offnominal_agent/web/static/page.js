// Turns clicks and keys into actions, and starts the page.

import { inTurn, isBusy } from "./agent.js";
import * as cursor from "./cursor.js";
import { isTyping, keepDrafts } from "./drafts.js";
import * as forms from "./forms.js";
import * as labels from "./labels.js";
import { keepCurrent, redraw } from "./live.js";
import { find, findAll } from "./tab.js";

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[method=post]")) return;
  event.preventDefault();
  if (!form.matches("#decision, .row")) forms.send(form, submitter);
  else if (submitter.matches("[data-default]")) labels.saveText();
  else labels.label(form, submitter.value);
});

// The export holds what the filters say now, whether or not Filter has been pressed.
function aimExport() {
  const link = find("#export");
  if (link) link.search = new URLSearchParams([...new FormData(find("form.filters")), ["times", "local"]]);
}

document.addEventListener("input", aimExport);

document.addEventListener("click", (event) => {
  // The second half of a double click would land on the row that has just moved up.
  if (event.detail > 1 && event.target.closest(".decide, #undo")) return event.preventDefault();
  if (event.target.closest("#undo")) return labels.undo();
  const link = event.target.closest("a[href]");
  if (link?.matches("#export")) aimExport();
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (!isBusy() && !link.matches("#next, #refresh")) return;
  event.preventDefault();
  if (link.matches("#next")) labels.next(link.href);
  else if (link.matches("#refresh")) inTurn("refresh", redraw);
  // Leaving while something is being saved would hide its refusal.
  else inTurn("leave", () => location.assign(link.href));
});

function whileTyping(event) {
  const field = event.target;
  if (event.key === "Escape") field.blur();
  if (event.key !== "Enter" || !field.matches("#decision input")) return;
  // Enter would press the form's first button, and call a fault normal.
  event.preventDefault();
  if (!field.name || !(field.value.trim() || field.defaultValue)) return;
  field.blur();
  labels.saveText();
}

// A field that is saved may leave the page while someone is still typing in it.
const TYPING_PAUSE_MS = 1000;
let typed = { field: null, at: 0 };

function isStillTyping(event) {
  const isLetter = event.key.length === 1;
  const isCutOff = isLetter && typed.field?.isConnected === false && event.timeStamp - typed.at < TYPING_PAUSE_MS;
  if (isTyping(event.target)) typed = { field: isLetter ? event.target : null, at: event.timeStamp };
  else if (isCutOff) typed.at = event.timeStamp;
  return isTyping(event.target) || isCutOff;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !event.key) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (isStillTyping(event) || (key === "Enter" && event.target.matches("input"))) return whileTyping(event);
  if (key === "Enter" && event.target.matches("a, button, summary")) return;
  if (cursor.chosen() && (key === "j" || key === "k")) return cursor.move(key === "j" ? 1 : -1);
  // A key that is held down must not label one row after another.
  if (event.repeat) return;
  if (key === "u" && (find("#decision, .rows") || find("#undo").checkVisibility())) return labels.undo();
  const control = findAll("[data-key]").find(
    (each) => each.dataset.key === key && each.checkVisibility() && !each.closest(".row:not(.chosen)"),
  );
  if (!control?.matches(".row .decide") || cursor.isConfirmed()) control?.click();
});

keepDrafts();
cursor.start();
forms.showNews();
keepCurrent();
