// Where a message is written: its text, its files, and the choice of assistant, effort and mode.

import { all, onClick, one } from "./page.js";

export const prompt = one("#prompt", HTMLTextAreaElement);
export const assistant = one("#assistant", HTMLSelectElement);
export const mode = one("#mode", HTMLSelectElement);
const effort = one("#effort", HTMLSelectElement);
const picker = one("#files", HTMLInputElement);

/** @typedef {{text: string, files: File[]}} Draft */

/** @type {File[]} */
let files = [];

/** @returns {Draft} */
export const draft = () => ({ text: prompt.value.trim(), files });

export const choices = () => ({ assistant: assistant.value, effort: effort.value, mode: mode.value });

/** @param {Draft} to */
export function fill(to) {
  prompt.value = to.text;
  attach(to.files);
  prompt.focus({ preventScroll: true });
}

/** @param {File[]} to */
function attach(to) {
  files = to;
  one("#attached").replaceChildren(...files.map((file) => Object.assign(document.createElement("button"), {
    type: "button", className: "tag", textContent: `${file.name} ×`, ariaLabel: `Remove ${file.name}`,
    onclick: () => fill({ text: prompt.value, files: files.filter((other) => other !== file) }),
  })));
}

/**
 * Makes those of the choices that can be made, and shows what goes with them.
 * @param {Record<string, string>} wanted
 */
export function choose(wanted) {
  /** @param {HTMLSelectElement} select */
  const pick = (select) => {
    if (!select.disabled && [...select.options].some((option) => option.value === wanted[select.id])) select.value = wanted[select.id];
  };
  pick(assistant);
  pick(mode);
  const { efforts = "", accepts = "" } = assistant.selectedOptions[0].dataset;
  effort.replaceChildren(new Option("Usual effort", ""), ...efforts.split(" ").filter(Boolean).map((level) => new Option(`Effort: ${level}`, level)));
  pick(effort);
  [effort.hidden, one("#attach").hidden, picker.accept] = [!efforts, !accepts, accepts];
  for (const part of all("[data-assistant]")) part.hidden = part.dataset.assistant !== assistant.value;
  for (const part of all("[data-mode]")) part.hidden = part.dataset.mode !== mode.value;
}

for (const select of [assistant, mode]) select.addEventListener("change", () => choose(choices()));
onClick("#attach", () => picker.click());
onClick(".chips button", (chip) => fill({ text: chip.textContent ?? "", files }));
picker.addEventListener("change", () => {
  attach([...files, ...(picker.files ?? [])]);
  picker.value = "";
});
prompt.addEventListener("paste", ({ clipboardData }) => {
  // Text from a spreadsheet comes with a picture of itself.
  if (picker.accept && clipboardData && !clipboardData.types.includes("text/plain")) attach([...files, ...clipboardData.files]);
});
