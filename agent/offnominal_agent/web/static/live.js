// Keeps the page as the agent has it, or says that it is not.

import { actionsBegun, fetchPage, isBusy } from "./agent.js";
import * as cursor from "./cursor.js";
import { fieldsOf, hasDraft, isTyping, restore } from "./drafts.js";
import { patch } from "./patch.js";
import { find, findAll } from "./tab.js";

const POLL_MS = 3000;
// A part inside another is drawn along with it.
const LIVE = "[data-live]:not([data-live] *)";
const liveParts = (page) => new Map(findAll(LIVE, page).map((part) => [part.id, part.outerHTML]));
let served = liveParts(document);
let drawnAt = document.body.dataset.drawn;
const address = () => location.pathname + location.search;
let drawnFor = address();

function warn(reason) {
  document.body.classList.toggle("silent", Boolean(reason));
  find("#silent").hidden = !reason;
  find("#silent").textContent = `${reason} What you see is from ${drawnAt}, and may be wrong now.`;
}

// A restart of the agent ends every session. Someone who is writing keeps the page, and logs in above it.
function askToLogIn(form) {
  if (!isTyping() && !fieldsOf(document).some(hasDraft)) return location.reload();
  warn("You are logged out. Log in again: what you have typed is kept.");
  if (find("form.login")) return;
  find("[autofocus]", form)?.removeAttribute("autofocus");
  find("main").before(form);
}

// Gives a fresh copy of a page, or says on this one why there is none.
async function freshCopy(url) {
  const { page, ok, url: reached } = (await fetchPage(url)) ?? {};
  const login = page && find("form.login", page);
  if (login) return askToLogIn(login);
  if (!ok) {
    if (!find("#error")) warn((page && find("#error", page)?.textContent) ?? "The agent is not answering.");
    return;
  }
  if (find("#error") || page.body.dataset.who !== document.body.dataset.who) return location.reload();
  drawnAt = page.body.dataset.drawn;
  warn("");
  find("form.login")?.remove();
  return { page, reached };
}

function drawAll(page, change) {
  [served, drawnFor] = [liveParts(page), address()];
  document.title = page.title;
  patch(find("#problems"), find("#problems", page));
  change(find("main"), find("main", page));
}

function drawAgain(page, heirs = cursor.heirs()) {
  drawAll(page, patch);
  cursor.resume(heirs);
}

// Shows the whole page as it is now. A reload would lose the keys that are pressed meanwhile.
export async function redraw(heirs = cursor.heirs) {
  const fresh = await freshCopy(location.href);
  if (!fresh) return false;
  drawAgain(fresh.page, heirs());
  // It takes the old page's place in the history, as it would by a reload.
  history.replaceState(null, "");
  return true;
}

// Goes to the next episode, or to the queue, unless the person has begun to write on this one meanwhile.
export async function goTo(url) {
  const fresh = await freshCopy(url);
  if (!fresh || isTyping()) return false;
  history.pushState(null, "", fresh.reached);
  drawAll(fresh.page, (shown, main) => shown.replaceWith(main));
  restore();
  cursor.resume([]);
  scrollTo(0, 0);
  return true;
}

function takeUp(page) {
  const state = find("#changed", page)?.dataset.state;
  const hasChanged = state !== find("#changed")?.dataset.state;
  if (hasChanged && find(".rows .empty")) return drawAgain(page);
  if (find("#changed")) find("#changed").hidden = !hasChanged;
  for (const [id, html] of liveParts(page)) {
    const [shown, fresh] = [document, page].map((each) => each.getElementById(id));
    if (shown && fresh && (served.get(id) !== html || find(".outdated", shown))) patch(shown, fresh);
    served.set(id, html);
  }
}

let polls = 0;

export async function poll() {
  if (!("polls" in document.body.dataset)) return;
  const [number, actions] = [++polls, actionsBegun()];
  const fresh = await freshCopy(location.href);
  // A copy from before an action, or before a later poll, would put the past back.
  if (fresh && number === polls && actions === actionsBegun()) cursor.guardTaps(() => takeUp(fresh.page));
}

export function keepCurrent() {
  const next = async () => {
    try {
      if (!document.hidden && !isBusy()) await poll();
    } finally {
      setTimeout(next, POLL_MS);
    }
  };
  setTimeout(next, POLL_MS);
  document.addEventListener("visibilitychange", () => document.hidden || isBusy() || poll());
  addEventListener("popstate", () => address() === drawnFor || location.reload());
}
