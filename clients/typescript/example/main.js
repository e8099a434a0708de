// Agrees, asks, and streams the answer: node main.js "What time is it in Tokyo?"

import { createInterface } from "node:readline";
import { Refusal, Stipend } from "stipend-client";

const stipend = new Stipend({ baseUrl: process.env.STIPEND_URL ?? "http://127.0.0.1:8080", token: () => process.env.STIPEND_TOKEN ?? "" });

/** @type {import("stipend-client").ToolDefinition} */
const clock = {
  name: "clock",
  description: "The time in a time zone, such as Asia/Tokyo.",
  inputSchema: { type: "object", properties: { zone: { type: "string" } }, required: ["zone"] },
  run: ({ zone }) => new Date().toLocaleString("en-GB", { timeZone: String(zone) }),
};

/** @param {import("stipend-client").Offer} offer */
async function agrees(offer) {
  console.log(`${offer.name} sends your questions to ${offer.provider} (${offer.host}). Agree? [y/N]`);
  for await (const line of createInterface({ input: process.stdin })) return /^y/i.test(line);
  return false;
}

try {
  const [offer] = (await stipend.offered()).assistants;
  if (!offer) throw new Refusal("NOT_GRANTED", "You have no assistant.");
  if (!offer.agreedAt && (await agrees(offer))) await stipend.agree(offer);
  for await (const event of stipend.chat({ assistant: offer.id, tools: [clock] }).send(process.argv[2] ?? "Hello!")) {
    if (event.case === "textDelta") process.stdout.write(event.value.text);
  }
  console.log();
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  console.error(`${error.reason}: ${error.message}`, error.resetsAt ? `Try again at ${error.resetsAt.toLocaleString()}.` : "");
  process.exitCode = 1;
}
process.stdin.destroy();
