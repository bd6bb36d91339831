// Talks to the agent, and does what a person asks for one thing at a time, in the order that they asked.

import { advise } from "./toast.js";

const PATIENCE_MS = { GET: 8000, POST: 60000 };
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

const request = (path, method, body) =>
  fetch(path, { method, body, headers: { "X-Offnominal-Page": "1" }, signal: AbortSignal.timeout(PATIENCE_MS[method]) });

// Gives `answer`, or else `refusal` in words. With no `status`, the agent may or may not have done it.
export async function call(path, body) {
  try {
    const response = await request(path, body ? "POST" : "GET", JSON.stringify(body));
    const [answer, { status }] = [await response.json(), response];
    if (response.ok) return { answer, status };
    const isLoggedOut = status === 401 && "polls" in document.body.dataset;
    return { status, refusal: isLoggedOut ? "You are logged out. Log in, and try again." : sentence(answer.error) };
  } catch {
    return { refusal: "The agent did not answer, so this may not have been saved." };
  }
}

// Gives null if the agent does not answer.
export async function fetchPage(url) {
  try {
    const response = await request(url, "GET");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return { page, ok: response.ok, url: new URL(response.url) };
  } catch {
    return null;
  }
}

const waiting = [];
let begun = 0;
let hasIgnoredKey = false;

export const isBusy = (name) => waiting.some((each) => !name || each.name === name);
export const isRepeat = (name) => waiting.at(-1)?.name === name;
export const actionsBegun = () => begun;

// It is said once the page has caught up, or else the news of that would replace it.
export const ignoreKey = () => void (hasIgnoredKey = true);

// `action` gives false if it failed. What was asked for after it counted on it, and is dropped.
export async function inTurn(name, action) {
  if (waiting.push({ name, action }) > 1) return;
  document.body.ariaBusy = "true";
  try {
    while (waiting.length) {
      begun += 1;
      if ((await waiting[0].action()) === false) break;
      waiting.shift();
    }
    if (waiting.length > 1) advise("What you pressed after that was not done.");
    else if (hasIgnoredKey) advise("A key did nothing, since the page had not caught up with the one before.");
  } finally {
    waiting.length = 0;
    hasIgnoredKey = false;
    document.body.ariaBusy = null;
  }
}
