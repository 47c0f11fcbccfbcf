// The open patient and their advice. The page's other parts follow it through `on`.
import { keep } from "./places.js";
import { afterPause, all, cancelDelayed, channel, one, say, show } from "./shared.js";

const HOUR = 3_600_000;
const advising = channel();
const [hour, time, result] = ["#hour", "#time", "#result"].map((id) => one(id));

// All that belongs to the open patient, so that nothing of it can pass to the next:
// { patient, origin, at, added: [{ entry, words, replaces }], limits: { name: text } }
export let state = null;
let record; // locked by the server
let turn = 0;

/** The events are closed, taken, asking and answered. */
const events = new EventTarget();
export const on = (name, action) => events.addEventListener(name, action);
const tell = (name) => events.dispatchEvent(new Event(name));

// Times are the record's own wall clock; reading them as UTC keeps the browser's zone out.
export const instant = (text) => Date.parse(`${text}Z`);
const written = (milliseconds) => new Date(milliseconds).toISOString().slice(0, -1);
export const wallClock = () => written(Date.now() - new Date().getTimezoneOffset() * 60_000).slice(0, 16);

export const isAtOwnTime = ({ at, patient }) => instant(at) === instant(patient.at);
const isUnchanged = () => isAtOwnTime(state) && !state.added.length && !Object.keys(state.limits).length;

/** From a change until its answer is in, the old answer is faded and cannot be used. */
function markStale() {
  turn++;
  advising.cancel();
  result.classList.add("stale");
  result.inert = true;
  one("#updating").hidden = false;
}

/** Only a bed that is not changed by hand has the advice that can be responded to. */
async function ask() {
  const { origin, patient, at, added, limits } = state;
  const decision = { record, at, typed: origin.entries, added: added.map(({ entry }) => entry), limits };
  if (patient.bed && isUnchanged()) {
    const reply = await advising.post("/sepsis/bed-advice", { bed: origin.bed, version: patient.bed.version });
    if (!reply?.problem) return reply;
    markOutdated(reply.problem);
  }
  return advising.post("/sepsis/advice", decision);
}

const sectionName = (summary) => summary.textContent.replace(/^\d+ other/, "");

export async function advise() {
  if (!state || !record) return;
  cancelDelayed(advise);
  markStale();
  tell("asking");
  const own = turn;
  const [reply] = await Promise.all([ask(), keep(record, state)]);
  if (!reply || own !== turn) return;
  const opened = all("details[open] > summary", result).map(sectionName);
  show(reply, ".headline");
  one("#updating").hidden = true;
  if (reply.problem) return reply;
  for (const summary of all("summary", result)) summary.parentElement.open = opened.includes(sectionName(summary));
  one("#simulated").hidden = !one(".simulated", result);
  say(one("[data-remark]", result), [state.patient.bed?.stale_notice, state.patient.remark].filter(Boolean).join(" "));
  tell("answered");
  return reply;
}

export function adviseAfter(milliseconds) {
  const soon = afterPause(advise, milliseconds);
  return () => (markStale(), soon());
}

/** `why` is null once the advice is current again. */
export function markOutdated(why) {
  one("#outdated span").textContent = why;
  one("#outdated").hidden = !why;
  result.classList.toggle("is-old", Boolean(why));
}

export function markStaleFeed(notice) {
  say(one("#stale-feed"), notice);
  result.classList.toggle("has-stale-feed", Boolean(notice));
}

function moveTo(moment, source) {
  const { patient } = state;
  state.at = moment;
  hour.min = Math.floor((instant(patient.start) - instant(patient.at)) / HOUR);
  hour.max = Math.ceil((instant(patient.end) - instant(patient.at)) / HOUR);
  if (source !== time) time.value = moment.slice(0, 16);
  if (source !== hour) hour.value = Math.round((instant(moment) - instant(patient.at)) / HOUR);
  const words = `hour ${Math.floor((instant(moment) - instant(patient.start)) / HOUR)}`;
  one("#elapsed").textContent = `: ${words}`;
  hour.ariaValueText = words;
}

/** A patient who was typed in lives on the wall clock, unless the time was moved by hand. */
export function followWallClock() {
  const now = wallClock();
  if (!state.origin.form || !isAtOwnTime(state) || instant(now) <= instant(state.at)) return;
  Object.assign(state.patient, { at: now, end: now });
  moveTo(now);
}

export function take({ record: sealed, ...patient }, origin, earlier) {
  close();
  record = sealed;
  state = { added: [], limits: {}, ...earlier, patient, origin };
  one("#controls").hidden = false;
  one("#tools").hidden = !record;
  one("#no-patient").hidden = true;
  one("#name").textContent = patient.subject;
  say(one("#remark"), patient.remark);
  markStaleFeed(patient.bed?.stale_notice);
  // A decision time that was not moved follows the patient's own.
  moveTo(earlier && !isAtOwnTime(earlier) ? earlier.at : patient.at);
  followWallClock();
  tell("taken");
  return advise();
}

/** One patient's advice and controls must never stand under another's name, so they go first. */
export function close() {
  state = null;
  turn++;
  advising.cancel();
  result.replaceChildren();
  markOutdated(null);
  for (const id of ["#controls", "#problem", "#simulated", "#updating"]) one(id).hidden = true;
  say(one("#no-patient"), "Opening…");
  one("#spoken").textContent = "";
  tell("closed");
}

const adviseAtOnce = adviseAfter(40);
hour.oninput = () => {
  const { at, start, end } = state.patient;
  moveTo(written(Math.min(Math.max(instant(at) + hour.value * HOUR, instant(start)), instant(end))), hour);
  adviseAtOnce();
};
time.onchange = () => state && time.value && time.validity.valid && (moveTo(time.value, time), adviseAtOnce());
time.onblur = () => state && moveTo(state.at);
