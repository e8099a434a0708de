// Sending, stopping and following turns. With conversations on, the service holds the
// history and this page only watches; else the page holds it, and each turn is one Ask.

import { assistant, choices, choose, draft, fill, mode, prompt } from "./composer.js";
import { keep, load } from "./kept.js";
import { all, explain, onClick, one, post, refresh, Refusal, toast } from "./page.js";
import { cutShort, framesOf, lastTurn, paint, showTurns, writtenIn } from "./turns.js";

/** @typedef {import("./composer.js").Draft} Draft */

const stored = "stored" in one("#chat").dataset;
let conversation = one("#chat").dataset.conversation ?? "";
const kept = load(conversation);
const messages = kept.messages ?? [];
/** How many messages there were before the last turn, so that a retry can go on from what it added. */
let before = messages.length;
/** A send that is repeated under its id, so that it is asked once. */
let unconfirmed = kept.unconfirmed;
/** The last send, and whether no turn shows it yet. @type {Draft} */
let sent = { text: "", files: [] };
let unshown = false;
/** The numbers of the last stored event that is shown, and of the one before its turn. */
let [seen, after] = [0, 0];
/** Set while a stream is open. @type {AbortController | null} */
let streaming = null;
/** Set by a stop that must wait for the turn's id. */
let stopWanted = false;

const state = () => lastTurn()?.dataset.state;
const busy = () => streaming !== null || state() === "waiting" || state() === "streaming";

function showControls() {
  one("#send").textContent = busy() ? "Stop" : "Send";
  mode.disabled = conversation !== "";
}

/** @param {string} message */
function showTrouble(message) {
  one("#trouble").hidden = !message;
  one("#trouble").textContent = message;
}

/** Returns what is typed, after any words that never showed up as a turn. */
const unsent = () => `${unshown ? sent.text : ""}\n\n${prompt.value}`.trim();

function save() {
  const history = stored ? {} : { turns: one("#turns").innerHTML, messages };
  if (keep(conversation, { choices: choices(), draft: unsent(), unconfirmed, ...history })) return;
  showTrouble("This chat has grown too large for the browser to keep. It ends when you leave the page.");
}

/**
 * Paints one stream to its end.
 * @param {string} route
 * @param {Record<string, string | File[]>} fields
 * @param {AbortSignal} signal
 */
async function read(route, fields, signal) {
  const place = { conversation, seen: String(seen), after: String(after), name: assistant.selectedOptions[0].text };
  const response = await post(`/console/chat/${route}`, { ...place, ...fields }, signal);
  showTrouble("");
  for await (const frame of framesOf(response)) {
    paint(frame);
    for (const change of frame.history ?? []) messages.splice(change.from, Infinity, ...change.messages);
    if (frame.seen) [seen, after] = [frame.seen, frame.after];
    if (route !== "watch") unshown = false;
    if (route !== "watch" && (frame.seen || frame.state !== "streaming")) unconfirmed = undefined;
    if (frame.conversation && !conversation) {
      keep(conversation, { choices: choices() });
      conversation = frame.conversation;
      history.replaceState(null, "", `?c=${conversation}`);
    }
    if (stopWanted) await stop();
  }
}

/**
 * Follows a stream until no turn is running. A stored turn runs on without us,
 * so after a break it is watched again from its start.
 * @param {string} route
 * @param {Record<string, string | File[]>} fields
 */
async function follow(route, fields = {}) {
  const { signal } = (streaming = new AbortController());
  showControls();
  for (let again = true; again; [route, fields] = ["watch", {}]) {
    let refused = false;
    await read(route, fields, signal).catch((error) => {
      refused = error instanceof Refusal && error.status < 500;
      if (!signal.aborted) showTrouble(explain(error));
    });
    if ((again = stored && !refused && state() === "streaming")) await new Promise((resolve) => setTimeout(resolve, 1000));
  }
  endUnended(signal.aborted);
  if (unshown) fill({ text: unsent(), files: [...sent.files, ...draft().files] });
  [streaming, stopWanted, unshown] = [null, false, false];
  showControls();
  save();
  one("#announce").textContent = state() === "waiting" ? "The assistant asks for a permission." : state() ? `The turn has ${state()}.` : "";
  await refresh().catch(() => {}); // the next look will do
}

/** @param {boolean} stopped */
function endUnended(stopped) {
  const turn = lastTurn();
  if (turn?.dataset.state !== "streaming") return;
  if (!stopped) return cutShort(turn, "failed", one(`template[data-lost="${CSS.escape(assistant.value)}"]`, HTMLTemplateElement));
  cutShort(turn, "stopped", one("#stopped", HTMLTemplateElement));
  const text = writtenIn(turn, ".answer:not([data-saved])");
  if (text) messages.push(JSON.stringify({ role: "ROLE_ASSISTANT", parts: [{ text }] }));
  unconfirmed = undefined;
}

/**
 * @param {Draft} message
 * @param {boolean} retry
 */
function send(message, retry) {
  const words = [message.text, ...message.files.map((file) => file.name)].join("\n");
  if (unconfirmed?.words === words) retry = true;
  else unconfirmed = { words, request: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  if (!retry) before = messages.length;
  [sent, unshown] = [message, true];
  one(".thread").scrollIntoView({ block: "end" });
  const fields = { ...choices(), prompt: message.text, file: message.files, request: unconfirmed.request, history: messages.join("\n") };
  void follow(stored ? "send" : "ask", messages.length > before ? { ...fields, resume: "on" } : fields);
}

/**
 * Acts on the stored turn, and watches what follows.
 * @param {string} route
 * @param {Record<string, string>} fields
 */
async function act(route, fields) {
  const trouble = await post(`/console/chat/${route}`, { conversation, turn: lastTurn()?.dataset.turn ?? "", ...fields }).then(() => "", explain);
  if (!streaming) await follow("watch");
  if (!trouble) return;
  one("#chat").classList.remove("resting");
  showTrouble(trouble);
}

async function stop() {
  if (!stored) return streaming?.abort();
  stopWanted = state() !== "streaming" && state() !== "waiting";
  if (!stopWanted) await act("stop", {});
}

/** Two quick taps are no double click to the browser, so the buttons that change under a finger rest for a moment. */
function rest() {
  one("#chat").classList.add("resting");
  setTimeout(() => one("#chat").classList.remove("resting"), 700);
}

/**
 * @param {HTMLElement} button
 * @returns {Draft}
 */
function draftBeside(button) {
  const turn = button.closest(".turn");
  return { text: turn?.querySelector(".prompt")?.textContent ?? "", files: turn === lastTurn() ? sent.files : [] };
}

function sendDraft() {
  const message = draft();
  fill({ text: "", files: [] });
  if (message.text || message.files.length > 0) send(message, false);
}

one("#composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (busy()) return void stop();
  sendDraft();
  rest();
});
prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!busy()) sendDraft();
});

onClick("[data-edit]", (button) => fill(draftBeside(button)));
onClick("[data-retry]", (button) => {
  if (busy()) return;
  const [turn, message] = [button.closest(".turn"), draftBeside(button)];
  if (!stored && !turn?.querySelector(".receipt, .step")) turn?.remove();
  send(message, true);
  prompt.focus({ preventScroll: true });
});
onClick("[data-decision]", (button) => {
  rest();
  prompt.focus({ preventScroll: true });
  void act("reply", { permission: button.dataset.permission ?? "", decision: button.dataset.decision ?? "" });
});
onClick("[data-copy]", async (button) => {
  try {
    await navigator.clipboard.writeText(writtenIn(button.closest(".turn") ?? button, ".answer"));
    toast("Copied as written.");
  } catch {
    toast("The browser does not let this page copy. It needs HTTPS.");
  }
});
onClick("#new-chat", () => {
  if (stored) return;
  streaming?.abort();
  one("#turns").replaceChildren();
  [messages.length, unconfirmed, unshown] = [0, undefined, false];
});

/** Keeps the budget and the list current, and picks up what another tab has asked. */
async function look() {
  if (!document.hidden && !streaming) {
    await refresh().catch(() => {});
    if (!streaming && Number(all("[data-last-event]")[0]?.dataset.lastEvent) > seen) await follow("watch");
  }
  setTimeout(look, 2000);
}

addEventListener("pagehide", save);
showControls();
choose(kept.choices ?? {});
prompt.value = kept.draft ?? "";
showTurns(kept.turns ?? "");
endUnended(true); // leaving the page has stopped it
if (conversation) void follow("watch");
setTimeout(look, 2000);
