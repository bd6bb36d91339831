// What this tab remembers through reloads, other pages and a restart of the agent.

export const find = (selector, root = document) => root.querySelector(selector);
export const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

export const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));
export const recall = (key, otherwise = null) => JSON.parse(sessionStorage.getItem(key)) ?? otherwise;
export const forgetAll = () => sessionStorage.clear();

// The next person at a shared screen must not save the last one's notes, or undo their labels.
if ("loggedIn" in document.body.dataset) {
  const { who } = document.body.dataset;
  if (recall("user", who) !== who) forgetAll();
  remember("user", who);
}
