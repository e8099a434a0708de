// What a chat keeps in its tab, so that it outlasts a reload, another page and a sign-in.

import { one } from "./page.js";

/**
 * @typedef {object} Kept
 * @property {Record<string, string>} [choices] The values of the selects, by id.
 * @property {string} [draft]
 * @property {{words: string, request: string}} [unconfirmed] A send that may or may not have been asked.
 * @property {string} [turns] Without stored conversations: the turns as HTML,
 * @property {string[]} [messages] and the history as messages in JSON.
 */

/** @param {string} conversation */
const keyOf = (conversation) => `chat ${one("#chat").dataset.account} ${conversation}`;

/**
 * @param {string} conversation
 * @returns {Kept}
 */
export function load(conversation) {
  return JSON.parse(sessionStorage.getItem(keyOf(conversation)) ?? "{}");
}

/**
 * Reports whether the browser had room for all of it.
 * @param {string} conversation
 * @param {Kept} kept
 */
export function keep(conversation, kept) {
  try {
    sessionStorage.setItem(keyOf(conversation), JSON.stringify(kept));
    return true;
  } catch {
    sessionStorage.setItem(keyOf(conversation), JSON.stringify({ choices: kept.choices, draft: kept.draft }));
    return false;
  }
}
