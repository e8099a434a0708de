// Forms, dialogs and signing in, on every page.

import { all, explain, onClick, one, post, refresh, toast } from "./page.js";

/**
 * What follows an action; see forms.go.
 * @typedef {{location?: string, message?: string, ask?: DOMStringMap}} Outcome
 */

/**
 * @param {DOMStringMap} words
 * @param {() => void} onYes
 */
function askFirst({ confirm = "", detail = "", verb = "" }, onYes) {
  one("#confirm h2").textContent = confirm;
  one("#confirm .muted").textContent = detail;
  one("#confirm .primary").textContent = verb;
  // The dialog's "close" comes late, and could be taken for the answer to the next question.
  one("#confirm .primary").onclick = onYes;
  one("#confirm", HTMLDialogElement).showModal();
}

/**
 * Posts a form. If it is refused, all that was typed stays.
 * @param {HTMLFormElement} form
 * @param {string} [confirmed] The key of the question that the user said yes to.
 */
async function submit(form, confirmed = "") {
  const fields = new URLSearchParams({ confirmed });
  for (const [name, value] of new FormData(form)) fields.append(name, String(value));
  const [place] = all("[data-error]", form);
  if (place) place.hidden = true;
  form.ariaBusy = "true";
  try {
    /** @type {Outcome} */
    const outcome = await (await post(form.action, fields)).json();
    if (outcome.ask) askFirst(outcome.ask, () => void submit(form, outcome.ask?.key));
    else await finish(form, outcome);
  } catch (error) {
    if (!place) return toast(explain(error));
    place.hidden = false;
    place.textContent = explain(error);
    place.scrollIntoView({ block: "nearest" });
  } finally {
    form.ariaBusy = null;
  }
}

/**
 * Shows what an action did: on the next page, or on this one as it is now.
 * @param {HTMLFormElement} form
 * @param {Outcome} outcome
 */
async function finish(form, { location: next, message = "" }) {
  form.dispatchEvent(new Event("taken", { bubbles: true }));
  if (form.closest("#signed-out")) {
    message = "You are signed in again, and can repeat what you did.";
  } else if (next || "reloads" in form.dataset) {
    sessionStorage.setItem("toast", message);
    location.replace(next ?? location.pathname + location.search);
    return new Promise(() => {}); // the form stays busy until then
  } else {
    await refresh().catch(() => (message += " Reload the page to see it."));
  }
  form.reset();
  form.closest("dialog")?.close();
  if (document.activeElement === document.body) one(document.querySelector("#prompt") ? "#prompt" : "main").focus({ preventScroll: true });
  toast(message);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  const words = event.submitter?.dataset;
  if (form.ariaBusy) return;
  if (words?.confirm) askFirst(words, () => void submit(form));
  else void submit(form);
});

// The second click of a double click would land on whatever the first brought up.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

onClick("[data-opens]", (button) => one(`#${button.dataset.opens}`, HTMLDialogElement).showModal());
onClick("[data-closes]", (button) => button.closest("dialog")?.close());

/** A sign-in link has its token in the fragment, which must not stay in the address. */
function followLink() {
  const form = document.querySelector("#sign-in");
  if (!(form instanceof HTMLFormElement) || !location.hash.includes(".")) return;
  one("#sign-in input", HTMLInputElement).value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  void submit(form);
}

addEventListener("hashchange", followLink);
followLink();
const note = sessionStorage.getItem("toast") ?? "";
sessionStorage.removeItem("toast");
if (location.search === "?signed-out") sessionStorage.clear();
toast(note);
