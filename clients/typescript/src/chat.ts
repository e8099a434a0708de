import { create, type MessageInitShape } from "@bufbuild/protobuf";

import { type Content, userMessage } from "./content.js";
import { type Reason, Refusal, ToolLimit } from "./errors.js";
import { AskRequestSchema, type Finished, Stop } from "./gen/stipend/v1/assistant_pb.js";
import { type Message, Role, type ToolCall, ToolSchema } from "./gen/stipend/v1/message_pb.js";
import type { Cancellable } from "./link.js";
import type { AskEvent, Stipend } from "./stipend.js";

/** A tool that the app runs. */
export interface ToolDefinition {
  name: string;
  description: string;
  /** A JSON Schema of an object. */
  inputSchema: object;
  /** Check the input as you would a stranger's. The model is told the result, or the message of what is thrown. */
  run: (input: Record<string, unknown>, options: Cancellable) => unknown;
}

export interface ChatOptions extends Omit<Exclude<MessageInitShape<typeof AskRequestSchema>, { $typeName: string }>, "messages" | "tools" | "requestId"> {
  tools?: ToolDefinition[];
  /** The most questions that one send makes. Default: 8. */
  maxRounds?: number;
  /** An earlier chat's history, to go on from. */
  history?: readonly Message[];
}

/** After these, the same messages would make every later question fail. */
const inContent: Reason[] = ["PROVIDER_REFUSED", "CONTEXT_OVERFLOW", "TOO_LARGE", "MALFORMED", "QUESTION_OVER_BUDGET"];

/** A conversation whose history the app holds, with the app's tools. */
export class Chat {
  /** Whole turns, as the service gave them. It is fit to send after any end of a send. */
  history: readonly Message[];
  /** The send that is running. Only it may change the history. */
  #current: Cancellable | undefined;

  constructor(
    private readonly stipend: Stipend,
    private readonly options: ChatOptions,
  ) {
    this.history = options.history ?? [];
  }

  /** Asks, runs the tools that the model calls, and asks again until it answers. Each round ends with `finished`. */
  async *send(content: Content, { signal }: Cancellable = {}): AsyncGenerator<AskEvent> {
    if (this.#current && !this.#current.signal?.aborted) throw new Error("This chat is still answering.");
    const options = (this.#current = { signal });
    const [before, maxRounds] = [this.history, this.options.maxRounds ?? 8];
    try {
      for (let round = 1; ; round++) {
        const finished = yield* this.#ask(round === 1 ? [...before, userMessage(content)] : [...this.history], before, round, options);
        if (finished?.stop !== Stop.TOOL_CALLS) return;
        if (round >= maxRounds) throw new ToolLimit(round);
        for (const call of openCalls(finished.messages)) {
          options.signal?.throwIfAborted();
          const result = await this.#run(call, options);
          this.#keep(options, [...this.history, userMessage([{ kind: { case: "toolResult", value: { callId: call.callId, ...result } } }])]);
        }
      }
    } catch (error) {
      if (error instanceof Refusal && inContent.includes(error.reason)) this.#keep(options, before);
      throw error;
    } finally {
      if (this.#current === options) this.#current = undefined;
    }
  }

  #keep(send: Cancellable, history: readonly Message[]): void {
    if (this.#current === send) this.history = history;
  }

  /** The history changes before an event is yielded, since the app may stop at any. */
  async *#ask(messages: Message[], before: readonly Message[], round: number, options: Cancellable): AsyncGenerator<AskEvent, Finished | undefined> {
    const tools = this.options.tools?.map((t) => create(ToolSchema, { name: t.name, description: t.description, inputSchemaJson: JSON.stringify(t.inputSchema) }));
    const request = create(AskRequestSchema, { ...this.options, messages, tools, requestId: "", checkpoints: true });
    if (round > 1 && request.toolChoice !== "none") request.toolChoice = ""; // or the model could never answer
    let added: Message[] = [];
    let finished: Finished | undefined;
    for await (const event of this.stipend.ask(request, options)) {
      if (event.case === "checkpoint") added = [...added, ...event.value.messages];
      if (event.case === "finished" || event.case === "unfinished") added = (finished = event.value).messages;
      if (finished?.stop === Stop.REFUSAL) this.#keep(options, before);
      else if (added.length > 0) this.#keep(options, [...messages, ...added]);
      if (event.case !== "checkpoint") yield event;
    }
    return finished;
  }

  async #run(call: ToolCall, options: Cancellable): Promise<{ text: string; isError: boolean }> {
    const tool = this.options.tools?.find((t) => t.name === call.name);
    if (!tool) return { text: "There is no such tool.", isError: true };
    if (call.badInput) return { text: "The input is not a JSON object.", isError: true };
    try {
      const result = await tool.run(JSON.parse(call.inputJson), options);
      return { text: typeof result === "string" ? result : (JSON.stringify(result) ?? "Done."), isError: false };
    } catch (error) {
      return { text: String((error as Partial<Error> | undefined)?.message ?? error), isError: true };
    }
  }
}

/** Returns the last model turn's calls, but for those that a mode has answered. */
function openCalls(added: Message[]): ToolCall[] {
  const parts = added.slice(added.map((m) => m.role).lastIndexOf(Role.ASSISTANT)).flatMap((m) => m.parts.map((part) => part.kind));
  const answered = parts.flatMap((kind) => (kind.case === "toolResult" ? [kind.value.callId] : []));
  return parts.flatMap((kind) => (kind.case === "toolCall" && !answered.includes(kind.value.callId) ? [kind.value] : []));
}
