export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function say(notice, text) {
  notice.textContent = text ?? "";
  notice.hidden = !text;
}

/** Posts in which each cancels the one before, so that a late answer never replaces a newer one. */
export function channel() {
  let latest;
  const cancel = () => latest?.abort();
  async function post(address, body, headers = { "Content-Type": "application/json" }) {
    cancel();
    const { signal } = (latest = new AbortController());
    const content = body instanceof Blob ? body : JSON.stringify(body);
    let reply, text;
    try {
      reply = await fetch(address, { method: "POST", body: content, headers, signal });
      text = await reply.text();
    } catch {
      const orLarge = body instanceof Blob ? ", or the file is too large" : "";
      return signal.aborted ? null : { problem: `The server cannot be reached${orLarge}.` };
    }
    if (signal.aborted) return null;
    if (reply.status === 401) return { problem: "Your sign-in has ended. Reload the page to sign in again." };
    const value = text && reply.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
    return reply.ok ? { value } : { problem: value.detail ?? `The server answered ${reply.status}.` };
  }
  return { post, cancel };
}

/** Show a fragment, or why there is none. What no longer fits the inputs is faded and says so. */
export function show({ value, problem }, spoken) {
  const result = one("#result");
  say(one("#problem"), problem && problem + (result.hasChildNodes() ? " The answer below is not up to date." : ""));
  result.classList.toggle("stale", Boolean(problem));
  result.inert = Boolean(problem);
  if (problem) return;
  result.innerHTML = value; // The server has escaped every text in it.
  one("#spoken").textContent = one(spoken, result)?.textContent ?? "";
}

/** Runs one submission at a time, so that a double click submits once. */
export function onSubmit(form, action) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = true;
    await action(event).finally(() => (form.ariaBusy = null));
  };
}

const timers = new Map(); // by the action that waits

/** For an action that is run now, and need not run again when its pause ends. */
export const cancelDelayed = (action) => clearTimeout(timers.get(action));

export function afterPause(action, milliseconds = 200) {
  return () => {
    cancelDelayed(action);
    timers.set(action, setTimeout(action, milliseconds));
  };
}

/** Every so often while the page is in view, and at once when it comes back into view. */
export function watch(action, milliseconds) {
  const again = () => setTimeout(async () => (document.hidden || (await action()), again()), milliseconds);
  document.addEventListener("visibilitychange", () => document.hidden || action());
  again();
}
