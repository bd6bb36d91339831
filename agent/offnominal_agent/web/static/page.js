// Sends forms to the JSON API, answers keys, and keeps the page current or says that it is not.
"use strict";

const POLL_MS = 3000;
const PATIENCE_MS = 8000;
const find = (selector, root = document) => root.querySelector(selector);
const counted = (count) => `${count.toLocaleString("en")} episode${count === 1 ? "" : "s"}`;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// What must outlast the reload that follows each action. It belongs to this tab alone.
const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));
const recall = (key) => JSON.parse(sessionStorage.getItem(key));
const decisions = recall("decisions") ?? [];

// Actions

let busy = false;

function toast(text, { failed = false, undoable = false } = {}) {
  find("#toast span").textContent = text;
  find("#toast").classList.toggle("failed", failed);
  find("#undo").hidden = !undoable;
  find("#toast").hidden = false;
}

// Posts, and gives the answer to `then`, which leaves the page. A refusal stays on it, with the reason.
async function post(path, body, then) {
  if (busy) return;
  busy = true;
  try {
    const signal = AbortSignal.timeout(60000);
    const response = await fetch(path, { method: "POST", body: JSON.stringify(body), signal });
    const answer = await response.json();
    if (response.ok) return then(answer);
    toast(sentence(answer.error), { failed: true });
  } catch {
    toast("The agent did not answer, so this may not have been saved.", { failed: true });
  }
  busy = false;
}

function reloadWith(text, undoable) {
  remember("toast", { text, undoable });
  remember("decisions", decisions.slice(-50));
  remember("chosen", chosen);
  location.reload();
}

function leaveFor(path) {
  const target = new URL(path, location.origin);
  sessionStorage.clear();
  location.assign(target.origin === location.origin ? target : "/");
}

function sendLabel(form, body) {
  const group = find("#whole-group:checked", form);
  const shown = Number((group ?? form).dataset.shown ?? 1);
  const path = group ? "/api/queue/label" : form.action;
  if (group) body.group = JSON.parse(group.dataset.group);
  body.label ||= null;
  post(path, body, ({ revision, episodes }) => {
    const done = body.label ? `labelled ${body.label}` : "back in the queue";
    const left = shown > episodes ? ` ${counted(shown - episodes)} had changed, and got no label from you.` : "";
    decisions.push(revision);
    reloadWith(`${counted(episodes)} ${done}.${left}`, true);
  });
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const fields = Object.fromEntries(new FormData(form, event.submitter));
  const body = { ...JSON.parse(form.dataset.body ?? "{}"), ...fields };
  if ("label" in body) return sendLabel(form, body);
  post(form.action, body, ({ notes = [] }) => {
    if (form.dataset.then) leaveFor(form.dataset.then);
    else reloadWith([form.dataset.done, ...notes].join(" "));
  });
});

function undo() {
  if (busy || !decisions.length) return;
  const revision = decisions.pop();
  remember("decisions", decisions);
  post("/api/undo", { revision }, ({ episodes }) => {
    reloadWith(`Undone for ${counted(episodes)}.`, decisions.length > 0);
  });
}

find("#undo").addEventListener("click", undo);
find("#dismiss").addEventListener("click", () => (find("#toast").hidden = true));

// Keys

const rows = [...document.querySelectorAll(".row")];
let chosen = 0;

function choose(index) {
  chosen = Math.max(Math.min(index, rows.length - 1), 0);
  rows.forEach((row, place) => row.classList.toggle("chosen", place === chosen));
}

function move(step) {
  choose(chosen + step);
  rows[chosen].focus();
}

rows.forEach((row, index) => row.addEventListener("focusin", () => choose(index)));

function whileTyping(event) {
  if (event.key === "Escape") event.target.blur();
  // Enter would press the form's first button, and call a fault normal.
  if (event.key === "Enter" && event.target.matches("#decision input")) {
    event.preventDefault();
    if (event.target.value.trim() && event.target.name) {
      (find("[data-default]:not([value=normal])") ?? find(".decide.fault")).click();
    }
  }
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !event.key) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) return whileTyping(event);
  if (key === "Enter" && event.target.matches("input")) return whileTyping(event);
  if (key === "Enter" && event.target.matches("a, button, summary")) return;
  if (rows.length && (key === "j" || key === "k")) return move(key === "j" ? 1 : -1);
  // A key that is held down must not label one row after another.
  if (event.repeat) return;
  const controls = [...document.querySelectorAll("[data-key]")].filter((each) => each.dataset.key === key);
  controls.find((each) => each.checkVisibility() && !each.closest(".row:not(.chosen)"))?.click();
});

// Staying current

let heardAt = new Date();
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

function takeUp(page) {
  for (const [id, html] of served) {
    const fresh = page.getElementById(id);
    if (fresh && fresh.innerHTML !== html) {
      served.set(id, fresh.innerHTML);
      document.getElementById(id).replaceChildren(...fresh.childNodes);
    }
  }
  const changed = find("#changed");
  if (changed && find("#changed", page).dataset.state !== changed.dataset.state) {
    if (find(".rows .empty")) location.reload();
    changed.hidden = false;
  }
}

function warn(reason) {
  document.body.classList.toggle("silent", Boolean(reason));
  find("#silent").hidden = !reason;
  find("#silent").textContent = `${reason} What you see is from ${heardAt.toLocaleString()}, and may be wrong now.`;
}

async function poll() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.redirected || (response.ok && find("#error"))) return location.reload();
    if (response.ok) {
      heardAt = new Date();
      takeUp(page);
    }
    if (!find("#error")) warn(response.ok ? "" : (find("#error", page)?.textContent ?? "The agent is not answering."));
  } catch {
    warn("The agent is not answering.");
  }
}

async function keepCurrent() {
  if (!document.hidden && !busy) await poll();
  setTimeout(keepCurrent, POLL_MS);
}

if ("polls" in document.body.dataset) {
  setTimeout(keepCurrent, POLL_MS);
  document.addEventListener("visibilitychange", () => document.hidden || poll());
}

const news = recall("toast");
choose(news ? recall("chosen") : 0);
if (news) toast(news.text, news);
sessionStorage.removeItem("toast");
