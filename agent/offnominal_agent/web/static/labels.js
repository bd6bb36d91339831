// Labelling and undoing. A label is bound to its episodes when its key is pressed, however long it then waits.

import { call, ignoreKey, inTurn, isBusy, isRepeat } from "./agent.js";
import * as cursor from "./cursor.js";
import { actionOf, draftsOf, fieldsOf, giveBack, hasDraft, keyOf, settle } from "./drafts.js";
import { goTo, poll, redraw } from "./live.js";
import { find, recall, remember } from "./tab.js";
import { advise, announce, refuse } from "./toast.js";

const MOST_DECISIONS = 50;
const CONFLICT = 409;
const counted = (count) => `${count.toLocaleString("en")} episode${count === 1 ? "" : "s"}`;
const subjectOf = ({ episode }) => `episode ${episode}`;
const NO_KIND = "a Normal episode has no kind of fault. Press Fault or Sensor problem, or move the text to the note.";

// This tab's labels, oldest first. One has no `revision` until the agent has answered.
const decisions = () => recall("decisions", []);
// By episode. A person has seen what their own last action made of one, before the page shows it.
const ownRevisions = new Map();

export function offerUndo(isOffered = true) {
  const last = decisions().at(-1);
  find("#undo").hidden = !(last && isOffered);
  find("#undo").title = last ? `Undo the label of ${last.about}` : "";
}

function keep(list) {
  remember("decisions", list.slice(-MOST_DECISIONS));
  offerUndo();
}

// What a press of a label's button means, as the page stands.
function decisionOn(form, label) {
  const whole = find("#whole-group:checked", form);
  const { group, shown = 1 } = (whole ?? form).dataset;
  const episode = Number(form.dataset.episode);
  const body = { ...JSON.parse(form.dataset.body), ...Object.fromEntries(new FormData(form)), label };
  if (whole) Object.assign(body, { group: JSON.parse(group), episode });
  const kind = find("[name=fault_kind]", form);
  const isKindLeft = label === "normal" && Boolean(kind?.value.trim()) && hasDraft(kind);
  const sent = label ? draftsOf(form) : {};
  if (isKindLeft) delete sent[keyOf(kind)];
  const about = form.dataset.about + (shown > 1 ? " and its look-alikes" : "");
  const path = whole ? "/api/queue/label" : actionOf(form);
  // Undoing a label that was a slip must not cost the text that went with it.
  const typed = label === find("[data-default]", form)?.value ? {} : sent;
  return { episode, about, group, typed, path, body, shown: Number(shown), sent, isKindLeft };
}

async function send({ path, body, shown, sent, isKindLeft, ...decision }) {
  const { episode, about } = decision;
  const seen = body.group ? body.seen : Math.max(body.seen, ownRevisions.get(episode) ?? 0);
  const earlier = decisions();
  keep([...earlier, { ...decision, seen, label: body.label }]);
  const { answer, refusal, status } = await call(path, { ...body, seen });
  if (!answer) {
    if (status) keep(earlier);
    offerUndo(!status);
    refuse(subjectOf(decision), status ? `Not saved for ${about}. ${refusal}` : `${refusal} It was for ${about}.`);
    poll();
    return false;
  }
  const { revision, episodes, notes } = answer;
  // An earlier try that got no answer was not saved, or this one would have been refused.
  const isFailedTry = (each) => !each.revision && each.episode === episode && each.seen === seen;
  keep([...earlier.filter((each) => !isFailedTry(each)), { ...decision, revision }]);
  if (!body.group || body.episode) ownRevisions.set(episode, revision);
  settle(sent);
  await redraw();
  const news = `${counted(episodes)} ${body.label ? `labelled ${body.label}` : "back in the queue"}: ${about}.`;
  const caveats = [...notes];
  if (shown > episodes) caveats.unshift(`${counted(shown - episodes)} had changed, and got no label from you.`);
  if (isKindLeft) caveats.push(`The kind was not saved: ${NO_KIND}`);
  (caveats.length ? refuse : announce)(subjectOf(decision), [news, ...caveats].join(" "));
  cursor.uncover();
  return !caveats.length;
}

export function label(form, value) {
  const isRow = form.matches(".row");
  // Each of these is about to change what the key would act on.
  if (isBusy("next") || (isRow && (isBusy("undo") || isBusy("refresh")))) return ignoreKey();
  const decision = decisionOn(form, value || null);
  // A group leaves the queue with its first label, while one episode can be given another.
  const name = decision.group ?? JSON.stringify(decision.body);
  if (decision.group ? isBusy(name) : isRepeat(name)) return;
  if (isRow) cursor.choose(form);
  inTurn(name, () => send(decision));
}

// Saves the kind and the note under the label that the episode has by then, and calls one with none a fault.
export function saveText() {
  const { episode, body } = decisionOn(find("#decision"), "text");
  if (isBusy("next")) return ignoreKey();
  if (isRepeat(JSON.stringify(body))) return;
  inTurn(JSON.stringify(body), async () => {
    const form = find("#decision");
    const decision = decisionOn(form, find("[data-default]", form)?.value ?? "fault");
    if (decision.isKindLeft && !Object.keys(decision.sent).length) {
      refuse(subjectOf(decision), `The kind was not saved for episode ${episode}: ${NO_KIND}`);
      find("[name=fault_kind]", form).focus();
      return false;
    }
    decision.body.seen = body.seen;
    return send(decision);
  });
}

export function next(url) {
  if (isBusy("next")) return;
  inTurn("next", async () => {
    const form = find("#decision");
    if (!(await goTo(url))) return false;
    const unsaved = fieldsOf(form).some((field) => field.matches(".unsaved"));
    advise(unsaved ? `What you typed on episode ${form.dataset.episode} is not saved. This tab keeps it there for you.` : "");
  });
}

async function takeBack({ revision, episode, seen, label }) {
  if (revision) return call("/api/undo", { revision });
  // The label got no answer. The audit trail says whether it was saved.
  const { answer: trail, refusal } = await call(`/api/audit?episode=${episode}&limit=100`);
  if (!trail) return { refusal };
  const own = trail.filter(({ action, who }) => action === "label" && who === document.body.dataset.who);
  const saved = own.findLast((entry) => entry.revision > seen && entry.after.label === label);
  return saved ? takeBack(saved) : { status: CONFLICT, refusal: "That label was never saved." };
}

async function undoLast() {
  const last = decisions().at(-1);
  if (!last) return advise("This tab has no label left to undo.");
  const { answer, refusal, status } = await takeBack(last);
  // Only the agent's word takes a decision off the list. Or else trying again would undo the one before.
  if (answer || status === CONFLICT) keep(decisions().slice(0, -1));
  if (!answer) {
    const then = status === CONFLICT ? decisions().at(-1) : last;
    offerUndo();
    refuse("undo", `Undo failed for ${last.about}. ${refusal}`);
    if (then) advise(then === last ? "Undo tries it again." : `The next Undo is for ${then.about}.`);
    poll();
    return false;
  }
  if (!last.group) ownRevisions.set(last.episode, answer.revision);
  giveBack(last.typed);
  await redraw(() => [{ group: last.group, newest: String(last.episode), shown: answer.episodes }, ...cursor.heirs()]);
  announce(subjectOf(last), "");
  announce("undo", `Undone for ${counted(answer.episodes)}: ${last.about}.`);
}

export const undo = () => inTurn("undo", undoLast);
