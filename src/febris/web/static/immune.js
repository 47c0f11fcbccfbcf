import { keep, kept, newPlace, placeKey } from "./places.js";
import { afterPause, all, cancelDelayed, channel, one, say, show, watch } from "./shared.js";

const viewing = channel();
const searching = channel();
const form = one("#child");
const tabs = all("[role=tab]");
const filter = one("#filter");
const dialog = one("#reviewing");
const review = one("form", dialog);
const marked = one("#marked");

let view = "assessment";
let subject = null; // a child opened from the population
let record = null;
let simulated = false;
let start = 0;
let shownList = null; // as last drawn

const box = (name, finding) => one(`[name=${name}][value="${CSS.escape(finding)}"]`);
const ticked = (name) => all(`[name=${name}]:checked`).map((input) => input.value);
const filled = (input) => (input.type === "checkbox" ? input.checked : input.value.trim());

function child() {
  return {
    view,
    simulated,
    age: form.age.value.trim() || null,
    pasted: form.codes.value,
    present: ticked("present"),
    absent: ticked("absent"),
    results: Object.fromEntries(all("[data-test]").filter(filled).map((input) => [input.dataset.test, input.value])),
  };
}

const list = () => ({ text: one("input", filter).value, only: one("select", filter).value, start });

function fill({ age, pasted = "", present = [], absent = [], results = {} }) {
  form.age.value = age ?? "";
  form.codes.value = pasted;
  for (const input of all(":checked", form)) input.checked = false;
  present.forEach((finding) => tick("present", finding));
  absent.forEach((finding) => tick("absent", finding));
  for (const input of all("[data-test]")) input.value = results[input.dataset.test] ?? "";
}

const remember = () => keep(null, { ...child(), subject, list: list(), reviewer: review.reviewer.value, scrollY });

async function step() {
  await remember();
  newPlace(true);
}

async function recall() {
  dialog.close();
  const reply = placeKey() ? await kept(viewing) : (newPlace(false), {});
  if (!reply) return;
  const saved = reply.value?.state ?? {};
  review.reviewer.value ||= saved.reviewer ?? "";
  const wanted = saved.subject ?? null;
  if (wanted !== subject && !(await open(wanted))) return;
  fill(saved);
  simulated = saved.simulated ?? false;
  one("input", filter).value = saved.list?.text ?? "";
  one("select", filter).value = saved.list?.only ?? "all";
  start = saved.list?.start ?? 0;
  await select(saved.view ?? "assessment");
  scrollTo(0, saved.scrollY ?? 0);
}

async function update() {
  cancelDelayed(update);
  for (const group of all("details", form)) {
    one(".ticked", group).textContent = all("input", group).filter(filled).length || "";
  }
  remember();
  one("#result").ariaBusy = true;
  const reply = await (view === "population"
    ? viewing.post("/immune/population", list())
    : viewing.post("/immune/view", { ...child(), record }));
  if (!reply) return;
  one("#result").ariaBusy = false;
  shownList = reply.value;
  show(reply, "[data-spoken]");
  say(one("#urgent"), one("[data-pinned]")?.textContent);
}

function select(name) {
  view = name;
  for (const tab of tabs) {
    tab.ariaSelected = tab.id === view;
    tab.tabIndex = tab.id === view ? 0 : -1;
  }
  one("#panel").setAttribute("aria-labelledby", view);
  form.hidden = view === "population";
  filter.hidden = !form.hidden;
  marked.hidden = true;
  one("#result").replaceChildren();
  return update();
}

async function go(name) {
  if (name !== view) await step();
  return select(name);
}

/** Start from a listed child's record, or with null from none. False if it cannot be had. */
async function open(wanted) {
  const reply = wanted === null ? { value: { record: null } } : await viewing.post("/immune/open", { subject: wanted });
  if (!reply?.value) return reply && show(reply), false;
  [subject, record] = [wanted, reply.value.record];
  one("#opened b").textContent = subject ?? "";
  one("#opened").hidden = subject === null;
  return true;
}

async function newChild(wanted, inputs = {}, isMadeUp = false) {
  await step();
  if (!(await open(wanted))) return;
  fill(inputs);
  simulated = isMadeUp;
  one("#search").value = "";
  search();
  return select(view === "population" ? "assessment" : view);
}

function tick(name, finding) {
  box(name, finding).checked = true;
  box(name === "present" ? "absent" : "present", finding).checked = false;
}

async function search() {
  const text = one("#search").value.trim();
  searching.cancel();
  const reply = text ? await searching.post("/immune/search", { text }) : {};
  if (!reply) return;
  for (const row of all(".finding")) row.hidden = Boolean(text) && !reply.value?.includes(row.dataset.finding);
  for (const group of all(".group, .more", form)) {
    group.hidden = !one(".finding:not([hidden])", group);
    group.open = Boolean(text) || (one(":checked", form) ? Boolean(one(":checked", group)) : group === one(".group"));
  }
  one("#unmatched").textContent = text && !reply.value?.length ? (reply.problem ?? "No finding matches.") : "";
}

const updateSoon = afterPause(update, 350);
const searchSoon = afterPause(search, 120);
form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => {
  if (target.id === "search") return searchSoon();
  if (target.type !== "checkbox") return updateSoon();
  if (target.checked) tick(target.name, target.value);
  update();
};
form.onreset = (event) => (event.preventDefault(), newChild(null));

for (const button of all("[data-example]")) {
  button.onclick = () => newChild(null, JSON.parse(button.dataset.example), true);
}

for (const [place, tab] of tabs.entries()) {
  tab.onclick = () => go(tab.id);
  tab.onkeydown = ({ key }) => {
    const wanted = { ArrowRight: (place + 1) % tabs.length, ArrowLeft: place - 1, Home: 0, End: -1 }[key];
    if (wanted !== undefined) tabs.at(wanted).focus(), go(tabs.at(wanted).id);
  };
}

const filterSoon = afterPause(update);
filter.oninput = () => ((start = 0), filterSoon());
one("#result").onclick = async ({ target }) => {
  const button = target.closest("button");
  const { answer, subject: listed, print: prints, start: from, export: exports, shown } = button?.dataset ?? {};
  if (exports !== undefined) download();
  if (shown !== undefined) startReview(button);
  if (prints !== undefined) print();
  if (listed !== undefined) await newChild(listed), tabs[0].focus();
  if (answer) tick(answer, button.value);
  if (from) await step(), (start = Math.max(Number(from), 0));
  if (answer || from) {
    await update();
    // The button that had the focus has just been replaced.
    one(answer ? "[data-answer]" : "[data-subject]")?.focus({ preventScroll: Boolean(answer) });
  }
};

async function download() {
  const reply = await channel().post("/immune/phenopacket", { ...child(), record });
  if (reply.problem) return say(one("#problem"), reply.problem);
  const href = URL.createObjectURL(new Blob([JSON.stringify(reply.value, null, 1)], { type: "application/json" }));
  // The browser keeps the names of downloads, so this one names nobody.
  Object.assign(document.createElement("a"), { href, download: "phenopacket.json" }).click();
  URL.revokeObjectURL(href);
}

/** The mark covers what the dialog shows, whatever arrives while it is open. */
function startReview(button) {
  const { review: reviewed, shown } = button.dataset;
  const reviewer = review.reviewer.value;
  review.reset();
  review.reviewer.value = reviewer;
  review.oninput();
  one("h2 span", dialog).textContent = reviewed;
  one("#evidence").replaceChildren(button.nextElementSibling.content.cloneNode(true));
  say(one("[role=alert]", dialog));
  review.onsubmit = (event) => (event.preventDefault(), saveReview(reviewed, shown));
  dialog.showModal();
}

async function saveReview(reviewed, shown) {
  const [save, mark] = [one(".primary", review), Object.fromEntries(new FormData(review))];
  save.disabled = true;
  const reply = await channel().post("/immune/review", { ...mark, subject: reviewed, shown });
  save.disabled = false;
  if (reply.problem) return say(one("[role=alert]", dialog), reply.problem);
  dialog.close();
  const [words, undo] = marked.children;
  words.textContent = `${reviewed} is marked as ${mark.status}.`;
  marked.hidden = undo.hidden = false;
  const place = all("[data-review]").findIndex((button) => button.dataset.review === reviewed);
  undo.onclick = async () => {
    undo.hidden = true;
    const { problem } = await channel().post("/immune/undo", reply.value);
    words.textContent = problem ?? `The mark of ${reviewed} is undone.`;
    undo.hidden = !problem;
    await update();
    one(`[data-review="${CSS.escape(reviewed)}"]`)?.focus();
  };
  await update();
  // The child may have moved down the list, so the focus goes to whoever is now in that place.
  (all("[data-review]")[place] ?? undo).focus({ preventScroll: true });
}

review.cancel.onclick = () => dialog.close();
review.oninput = () => (one("#diagnosis").hidden = review.category.disabled = review.status.value !== "diagnosed");

watch(async () => {
  const isIdle = () => view === "population" && !dialog.open && one("#result").ariaBusy !== "true";
  if (!isIdle()) return;
  const { value } = await channel().post("/immune/population", list());
  if (value === shownList || !isIdle()) return;
  const focused = document.activeElement.ariaLabel;
  await update();
  if (focused) one(`#result [aria-label="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}, 30_000);

history.scrollRestoration = "manual";
addEventListener("popstate", recall);
addEventListener("scroll", afterPause(remember, 300));
recall();
