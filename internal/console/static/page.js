// What the scripts of all pages share.

import { morph } from "./morph.js";

/**
 * Returns the element that the page is known to have.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [_kind]
 * @returns {T}
 */
export function one(selector, _kind) {
  return /** @type {T} */ (document.querySelector(selector));
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

/**
 * Handles clicks on elements that match, also on those that come later.
 * @param {string} selector
 * @param {(element: HTMLElement) => void} handle
 */
export function onClick(selector, handle) {
  document.addEventListener("click", ({ target }) => {
    const element = target instanceof Element && target.closest(selector);
    if (element instanceof HTMLElement) handle(element);
  });
}

/** The service's own refusal, as against a broken connection. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let fading = 0;

/** @param {string} message */
export function toast(message) {
  one("#toast").textContent = message;
  clearTimeout(fading);
  fading = window.setTimeout(() => one("#toast").replaceChildren(), 8000);
}

/** @param {Record<string, string | File[]>} fields */
function formOf(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) for (const value of [values].flat()) form.append(name, value);
  return form;
}

/**
 * Posts a form's fields, and throws unless they were taken.
 * @param {string} path
 * @param {URLSearchParams | Record<string, string | File[]>} fields
 * @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export async function post(path, fields, signal) {
  const response = await fetch(path, { method: "POST", body: fields instanceof URLSearchParams ? fields : formOf(fields), signal });
  if (response.ok) return response;
  if (response.status === 401 && !path.endsWith("/sign-in")) {
    one("#signed-out", HTMLDialogElement).showModal();
    throw new Refusal("Your sign-in had ended. Nothing was changed.", response.status);
  }
  const outcome = await response.json().catch(() => ({}));
  throw new Refusal(outcome.message ?? `The request was turned away, with the status ${response.status}.`, response.status);
}

/** Brings the page's live parts up to date from a fresh copy, or without any, all of it. */
export async function refresh() {
  const address = location.href;
  const response = await fetch(address, { redirect: "error" });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Refusal(response.statusText, response.status);
  if (address !== location.href) return;
  for (const part of all(document.querySelector("[data-live]") ? "[data-live]" : "main")) morph(part, fresh.getElementById(part.id) ?? part);
}

/**
 * @param {unknown} error
 * @returns {string}
 */
export function explain(error) {
  return error instanceof Refusal ? error.message : "No reply came from the service, so this may or may not have gone through. Try again.";
}
