export { Code, ConnectError } from "@connectrpc/connect";

export { Chat, type ChatOptions, type ToolDefinition } from "./chat.js";
export type { Content } from "./content.js";
export { StoredConversation } from "./conversation.js";
export { ConnectionLost, type Reason, Refusal, ToolLimit } from "./errors.js";
export type { Cancellable, StipendOptions } from "./link.js";
export { type AskEvent, Stipend } from "./stipend.js";

export * from "./gen/stipend/v1/assistant_pb.js";
export * from "./gen/stipend/v1/budget_pb.js";
export * from "./gen/stipend/v1/conversations_pb.js";
export * from "./gen/stipend/v1/message_pb.js";
export * from "./gen/stipend/v1/mode_pb.js";
