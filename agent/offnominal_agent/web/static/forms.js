// Sends any <form method="post"> to the JSON API.
//
//   data-body     JSON that is sent along with the fields
//   data-confirm  a question to ask first
//   data-done     what to say afterwards, unless the answer has a `done`. The answer's `notes` follow it.
//   data-then     a page to go to afterwards. Without it, this one is drawn anew.

import { call, inTurn, isBusy } from "./agent.js";
import { actionOf, draftsOf, settle } from "./drafts.js";
import { offerUndo } from "./labels.js";
import { poll, redraw } from "./live.js";
import { forgetAll, recall, remember } from "./tab.js";
import { announce, refuse } from "./toast.js";

function leaveFor(path, news) {
  const target = new URL(path, location.origin);
  remember("news", news);
  location.assign(target.origin === location.origin ? target : "/");
}

export function send(form, submitter) {
  const path = actionOf(form);
  const { body = "{}", confirm: question, done = "", then } = form.dataset;
  const fields = { ...JSON.parse(body), ...Object.fromEntries(new FormData(form, submitter)) };
  const [name, sent] = [JSON.stringify([path, fields]), draftsOf(form)];
  if (isBusy(name) || (question && !confirm(question))) return;
  inTurn(name, async () => {
    const { answer, refusal } = await call(path, fields);
    offerUndo(false);
    if (!answer) {
      refuse(path, refusal, location.pathname);
      poll();
      return false;
    }
    settle(sent);
    const news = [answer.done || done, ...(answer.notes ?? [])].join(" ").trim();
    if (!then) await redraw();
    announce(path, news);
    if (form.matches("#logout")) forgetAll();
    if (then) leaveFor(then, news);
  });
}

// What the form that led to this page had to say.
export function showNews() {
  announce(null, recall("news", ""));
  remember("news", "");
}
