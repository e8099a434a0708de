// This example asks for the person's agreement, streams an answer, and runs a
// tool for the model. docs/apps.md explains each step.
//
//   npm ci --prefix examples/node
//   STIPEND_TOKEN=$(stipend token ada) node examples/node/main.js "What time is it in Tokyo?"

import { createInterface } from "node:readline";
import { connect, refusalOf } from "./stipend.js";

/** @import { Finished, Part, Question, ToolCall, ToolResult } from "./stipend.js" */

// Stops a model that never stops calling tools.
const maxModelCalls = 5;

const clock = {
  name: "clock",
  description: "Tells the time in an IANA time zone, such as Europe/Oslo.",
  inputSchemaJson: JSON.stringify({ type: "object", properties: { zone: { type: "string" } }, required: ["zone"] }),
};

const stipend = connect(process.env.STIPEND_ADDR || "127.0.0.1:50051", process.env.STIPEND_TOKEN ?? "");
try {
  await converse(process.argv.slice(2).join(" ") || "What time is it in Tokyo?");
} catch (thrown) {
  const error = /** @type {import("@grpc/grpc-js").ServiceError} */ (thrown);
  const refusal = refusalOf(error);
  console.error(refusal ? `${refusal.reason}: ${error.details}` : error.message);
  process.exitCode = 1;
} finally {
  stipend.close();
}

/** @param {string} text */
async function converse(text) {
  // With a wait, it is not refused while another of the person's questions holds their budget.
  /** @type {Question} */
  const question = { assistant: await agreedAssistant(), tools: [clock], messages: [], wait: { seconds: 30 } };
  /** @type {Part[]} */
  let parts = [{ text }];
  for (let calls = 0; calls < maxModelCalls; calls++) {
    question.messages.push({ role: "ROLE_USER", parts });
    const { stop, messages } = await ask(question);
    if (stop !== "STOP_TOOL_CALLS") return;
    // Send the model's message back unchanged, including its signatures.
    question.messages.push(...messages);
    parts = messages[messages.length - 1].parts.flatMap(({ toolCall }) => (toolCall ? [{ toolResult: runTool(toolCall) }] : []));
  }
  throw new Error("the model keeps calling tools");
}

/** Returns the person's first assistant, once they agree to its provider. */
async function agreedAssistant() {
  const [offer] = (await stipend.listOffered()).assistants;
  if (!offer) throw new Error("you have no assistant yet");
  if (!offer.agreedAt) {
    process.stderr.write(`${offer.name} sends your questions to ${offer.provider} (${offer.host}). ${offer.privacyUrl}\nAgree? [y/N] `);
    const lines = createInterface({ input: process.stdin });
    const { value: reply } = await lines[Symbol.asyncIterator]().next();
    lines.close();
    if (reply !== "y") throw new Error("nothing was sent");
    await stipend.agree({ assistant: offer.id, host: offer.host });
  }
  return offer.id;
}

/**
 * Prints an answer as it comes.
 * @param {Question} question
 * @returns {Promise<Finished>}
 */
async function ask(question) {
  for await (const { textDelta, finished } of stipend.ask(question)) {
    if (textDelta) process.stdout.write(textDelta.text);
    if (finished) {
      process.stdout.write("\n");
      return finished;
    }
  }
  throw new Error("the answer was cut short");
}

/**
 * Tells the model of its mistakes, so that it can correct them.
 * @param {ToolCall} call
 * @returns {ToolResult}
 */
function runTool({ callId, name, inputJson, badInput }) {
  const failure = { callId, text: "No such tool or time zone.", isError: true };
  if (name !== clock.name || badInput) return failure;
  try {
    return { callId, text: new Date().toLocaleTimeString("en-GB", { timeZone: JSON.parse(inputJson).zone, timeStyle: "short" }) };
  } catch {
    return failure;
  }
}
