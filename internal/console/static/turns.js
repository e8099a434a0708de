// Puts the frames of a chat stream on the page. Their HTML is the service's own,
// in which all text is escaped.

import { morphChildren } from "./morph.js";
import { all, one } from "./page.js";

/**
 * What has changed of a turn; see feed.go.
 * @typedef {object} Frame
 * @property {string} [conversation]
 * @property {string} turn
 * @property {string} state
 * @property {number} after
 * @property {number} from
 * @property {string[]} parts
 * @property {{from: number, messages: string[]}[]} [history]
 * @property {number} [seen]
 */

/**
 * @param {Response} response
 * @returns {AsyncGenerator<Frame>}
 */
export async function* framesOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line) yield JSON.parse(line);
  }
}

/** @returns {HTMLElement | undefined} */
export function lastTurn() {
  return all(".turn").at(-1);
}

/**
 * Returns a turn's answers as the model wrote them.
 * @param {Element} turn
 * @param {string} selector
 */
export function writtenIn(turn, selector) {
  return all(selector, turn).map((answer) => answer.dataset.written).join("\n\n");
}

/** @param {Frame} frame */
export function paint(frame) {
  // Someone who has scrolled away from the end, or is selecting, keeps their place.
  const following = one(".thread").getBoundingClientRect().bottom < innerHeight + 8 && !selecting();
  let turn = all(".turn").find((t) => t.dataset.turn === frame.turn);
  turn ??= one("#turns").appendChild(Object.assign(document.createElement("article"), { className: "turn" }));
  Object.assign(turn.dataset, { turn: frame.turn, state: frame.state });
  const fresh = Object.assign(document.createElement("template"), { innerHTML: frame.parts.join("") });
  morphChildren(turn, fresh.content, turn.children[frame.from] ?? null);
  showTotals();
  if (following) one(".thread").scrollIntoView({ block: "end" });
}

function selecting() {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && one("#turns").contains(selection.anchorNode);
}

/** @param {string} html What an earlier page had painted. */
export function showTurns(html) {
  one("#turns").innerHTML = html;
  showTotals();
}

/**
 * Ends a turn of which the service will say no more.
 * @param {HTMLElement} turn
 * @param {string} state
 * @param {HTMLTemplateElement} ending
 */
export function cutShort(turn, state, ending) {
  turn.dataset.state = state;
  turn.lastElementChild?.replaceWith(ending.content.cloneNode(true));
  for (const status of all(".status.running", turn)) status.textContent = "unfinished";
  showTotals();
}

/** Sums the categories that every turn with counts reported, and says how many turns have none. */
function showTotals() {
  const turns = all(".turn .counts:has([data-count=input])").map((counts) => new Map(all("[data-count]", counts).map((c) => [c.dataset.count, Number(c.dataset.n)])));
  const uncounted = all(".turn:has([data-uncounted])").length;
  if (turns.length + uncounted === 0) return;
  /** @param {string} key */
  const sum = (key) => turns.reduce((n, turn) => n + (turn.get(key) ?? NaN), 0);
  const totals = { Input: sum("input"), Output: sum("output"), Reasoning: sum("reasoning"), Cached: sum("cached"), Total: sum("total") };
  const rows = Object.entries(totals);
  if (Number.isNaN(totals.Total)) rows.push(["Input + output", totals.Input + totals.Output]);

  const list = one("#totals dl");
  list.replaceChildren();
  for (const [label, n] of rows.filter(([, n]) => turns.length > 0 && !Number.isNaN(n))) {
    const row = list.appendChild(document.createElement("div"));
    row.appendChild(document.createElement("dt")).textContent = label;
    row.appendChild(document.createElement("dd")).textContent = n.toLocaleString("en-US");
  }
  const over = `Over ${turns.length} counted ${turns.length === 1 ? "turn" : "turns"}`;
  one("#totals .hint").textContent = uncounted ? `${over}. Left out: ${uncounted} without counts, which your budget has.` : over;
}
