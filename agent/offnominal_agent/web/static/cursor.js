// The queue's chosen row. The cursor is on a group of episodes, never on a position, and a key labels it
// only if the person has had it before their eyes.

import { find, findAll, recall, remember } from "./tab.js";
import { advise } from "./toast.js";

const TIME_TO_READ_MS = 700;
const LINE_PX = 20;
const rows = () => findAll(".row");
const identity = ({ dataset }) => ({ group: dataset.group, newest: dataset.episode, shown: Number(dataset.shown) });
export const chosen = () => find(".row.chosen");

// Whether the page, and not the person, has put the cursor on episodes that they have not seen.
let isUnseen = false;
let warnedAt = null;

export function choose(row, unseen = false) {
  rows().forEach((each) => each.classList.toggle("chosen", each === row));
  [isUnseen, warnedAt] = [unseen, null];
}

export function move(step) {
  const place = rows().indexOf(chosen()) + step;
  const row = rows()[Math.max(Math.min(place, rows().length - 1), 0)];
  choose(row);
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
  advise("");
}

// The rows as they are shown, in the order in which they would inherit the cursor.
export function heirs() {
  const place = Math.max(rows().indexOf(chosen()), 0);
  const order = [...rows().slice(place), ...rows().slice(0, place).reverse()].map(identity);
  if (isUnseen) order[0].newest = null;
  return order;
}

function isAsSeen(row, before) {
  const { group, newest, shown } = identity(row);
  return before.some((each) => each.group === group && each.newest === newest && each.shown >= shown);
}

// Puts the cursor back once the rows have been drawn anew.
export function resume(before) {
  const heir = before.map(({ group }) => rows().find((row) => row.dataset.group === group)).find(Boolean) ?? rows()[0];
  choose(heir, Boolean(heir) && !isAsSeen(heir, before));
  const firstNew = rows().findIndex((row) => !isAsSeen(row, before));
  if (before.length && firstNew >= 0) holdOff(rows().slice(firstNew));
}

// A finger that is on its way to a button would land on another row's, so rows that have moved take no taps.
function holdOff(moved) {
  moved.forEach((row) => row.classList.add("moved"));
  setTimeout(() => moved.forEach((row) => row.classList.remove("moved")), TIME_TO_READ_MS);
}

// For a change above the rows, such as a notice, which may push them down.
export function guardTaps(change) {
  const top = () => find(".row")?.getBoundingClientRect().top;
  const before = top();
  change();
  if (before !== undefined && top() !== before) holdOff(rows());
}

function isInView(row, bottomEdge = find("#toast").hidden ? innerHeight : find("#toast").getBoundingClientRect().top) {
  const { top } = find(".title", row).getBoundingClientRect();
  return top >= 0 && top + LINE_PX <= bottomEdge;
}

// A message may have come to lie over the chosen row.
export function uncover() {
  if (chosen() && isInView(chosen(), innerHeight)) chosen().scrollIntoView({ block: "nearest" });
}

// Whether a key may label the chosen row. If not, the row is shown, and the same key works after a pause.
export function isConfirmed() {
  const row = chosen();
  const hasRead = warnedAt === null ? !isUnseen : performance.now() - warnedAt > TIME_TO_READ_MS;
  if (hasRead && isInView(row)) return true;
  if (warnedAt === null || hasRead) {
    const why = isUnseen ? "is new in the queue" : "was out of view";
    advise(`That key did nothing: ${row.dataset.about} ${why}. Look at it, and press the key again.`);
  }
  row.scrollIntoView({ block: "center" });
  warnedAt = performance.now();
  return false;
}

export function start() {
  const isReturn = performance.getEntriesByType("navigation").some(({ type }) => type !== "navigate");
  const left = recall("cursor", {});
  if (isReturn && left.url === location.href) resume(left.heirs);
  else choose(rows()[0]);
}

document.addEventListener("focusin", ({ target }) => {
  const row = target.closest(".row");
  if (row && row !== chosen()) choose(row);
});
addEventListener("pagehide", () => find(".rows") && remember("cursor", { url: location.href, heirs: heirs() }));
