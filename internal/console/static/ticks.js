// The people who are ticked. They outlast a page, and the grant's dialog lists just those that it sends.

import { all, onClick, one } from "./page.js";

/** Handles by account. @type {Map<string, string>} */
let ticked = new Map();

const boxes = () => /** @type {HTMLInputElement[]} */ (all(".people tbody input"));

function show() {
  sessionStorage.setItem("ticked", JSON.stringify([...ticked]));
  for (const box of boxes()) box.checked = ticked.has(box.value);
  for (const box of all("#tick-all")) Object.assign(box, { checked: boxes().every((other) => other.checked) });
  const count = `${ticked.size.toLocaleString("en-US")} ${ticked.size === 1 ? "person" : "people"}`;
  for (const label of all("[data-ticked]")) label.textContent = ticked.size ? ` to ${count}` : "";
  for (const part of all("[data-with-ticks]")) part.hidden = ticked.size === 0;
  one("#ticked").replaceChildren(...[...ticked].map(([account, handle]) => {
    const item = Object.assign(document.createElement("li"), { className: "tag" });
    item.append(Object.assign(document.createElement("bdi"), { textContent: handle }));
    item.append(Object.assign(document.createElement("input"), { type: "hidden", name: "account", value: account }));
    return item;
  }));
}

function clear() {
  ticked.clear();
  show();
}

onClick(".people input", (clicked) => {
  const { checked } = /** @type {HTMLInputElement} */ (clicked);
  for (const box of boxes().filter((other) => other === clicked || clicked.id === "tick-all")) {
    if (checked) ticked.set(box.value, box.dataset.handle ?? "");
    else ticked.delete(box.value);
  }
  show();
});
onClick("[data-unticks]", clear);
onClick('[data-opens="grant"]', show);
one("#grant").addEventListener("taken", clear);

function load() {
  ticked = new Map(JSON.parse(sessionStorage.getItem("ticked") ?? "[]"));
  show();
}

addEventListener("pageshow", load);
load();
