// The messages at the foot of the screen. News gives way to later news. A refusal stays, through reloads
// too, until it is closed or the same thing succeeds.

import { find, recall, remember } from "./tab.js";

const MOST_REFUSALS = 3;
let [news, hint] = ["", ""];

// A refusal about a form belongs to its page. One about a label follows the person to the next episode.
const refusals = () => recall("refusals", []).filter(({ page }) => !page || page === location.pathname);
const others = (subject) => refusals().filter((each) => each.subject !== subject);

export function showToast() {
  const line = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent });
  const lines = [...refusals().map(({ text }) => line("refusal", text)), line("news", news), line("hint", hint)];
  const said = lines.filter((each) => each.textContent);
  find("#toast span").replaceChildren(...said);
  find("#toast").classList.toggle("failed", refusals().length > 0);
  find("#toast").hidden = !said.length;
  // So that the last row can be scrolled clear of it.
  document.documentElement.style.setProperty("--toast", `${find("#toast").offsetHeight}px`);
}

export function announce(subject, text) {
  remember("refusals", others(subject));
  [news, hint] = [text, ""];
  showToast();
}

export function refuse(subject, text, page = null) {
  remember("refusals", [...others(subject), { subject, text, page }].slice(-MOST_REFUSALS));
  [news, hint] = ["", ""];
  showToast();
}

// Says why a key did nothing, below what is shown already.
export function advise(text) {
  hint = text;
  showToast();
}

find("#dismiss").addEventListener("click", () => {
  remember("refusals", []);
  announce(null, "");
});
