import { create, type MessageInitShape } from "@bufbuild/protobuf";

import { type Message, MessageSchema, type PartSchema, Role } from "./gen/stipend/v1/message_pb.js";

/** What a person says: text, or parts such as images and files. */
export type Content = string | MessageInitShape<typeof PartSchema>[];

export function userMessage(content: Content): Message {
  return create(MessageSchema, { role: Role.USER, parts: typeof content === "string" ? [{ kind: { case: "text", value: content } }] : content });
}
