// Stipend's API on @grpc/grpc-js, with promises, and types for the fields in use.

import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/**
 * @typedef {{callId: string, name: string, inputJson: string, badInput: boolean}} ToolCall
 * @typedef {{callId: string, text: string, isError?: boolean}} ToolResult
 * @typedef {{text?: string, toolCall?: ToolCall, toolResult?: ToolResult}} Part
 * @typedef {{role: "ROLE_USER" | "ROLE_ASSISTANT", parts: Part[]}} Message
 * @typedef {{name: string, description: string, inputSchemaJson: string}} Tool
 * @typedef {{assistant: string, messages: Message[], tools: Tool[], wait?: {seconds: number}}} Question
 * @typedef {{messages: Message[], stop: string}} Finished
 * @typedef {{textDelta?: {text: string}, finished?: Finished}} AskEvent
 * @typedef {{id: string, name: string, host: string, provider: string, privacyUrl: string, agreedAt: object | null}} Offer
 */

const definitions = loadSync(["stipend/v1/assistant.proto", "refusal.proto"], {
  includeDirs: ["../../proto", "."].map((folder) => fileURLToPath(new URL(folder, import.meta.url))),
  enums: String,
  longs: String,
  defaults: true,
});

/** @param {string} name */
const service = (name) => /** @type {grpc.ServiceDefinition} */ (definitions[name]);

/**
 * @param {string} address
 * @param {string} token
 */
export function connect(address, token) {
  const Assistant = grpc.makeClientConstructor(service("stipend.v1.Assistant"), "Assistant");
  // Beyond this machine, use grpc.credentials.createSsl().
  const client = new Assistant(address, grpc.credentials.createInsecure());
  const bearer = grpc.Metadata.fromHttp2Headers({ authorization: `Bearer ${token}` });
  return {
    /** @type {() => Promise<{assistants: Offer[]}>} */
    listOffered: () => promisify(client.ListOffered).call(client, {}, bearer),
    /** @type {(request: {assistant: string, host: string}) => Promise<unknown>} */
    agree: (request) => promisify(client.Agree).call(client, request, bearer),
    /** @type {(question: Question) => AsyncIterable<AskEvent>} */
    ask: (question) => client.Ask(question, bearer),
    close: () => client.close(),
  };
}

/**
 * Returns what a refusal says to programs, and undefined for any other error.
 * @param {Partial<grpc.ServiceError>} error
 * @returns {{reason: string, metadata: Record<string, string>} | undefined}
 */
export function refusalOf(error) {
  const [trailer] = error.metadata?.get("grpc-status-details-bin") ?? [];
  if (!Buffer.isBuffer(trailer)) return undefined;
  const { requestDeserialize: readStatus, responseDeserialize: readInfo } = service("refusal.Details").Read;
  for (const { typeUrl, value } of readStatus(trailer).details) {
    if (typeUrl.endsWith("/google.rpc.ErrorInfo")) return readInfo(value);
  }
}
