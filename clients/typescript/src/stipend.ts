import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, createClient, type Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

import { Chat, type ChatOptions } from "./chat.js";
import { StoredConversation } from "./conversation.js";
import { ConnectionLost } from "./errors.js";
import { AskRequestSchema, type AskResponse, Assistant, type ListOfferedResponse, type Offer } from "./gen/stipend/v1/assistant_pb.js";
import { Conversations, type CreateConversationRequestSchema } from "./gen/stipend/v1/conversations_pb.js";
import { type Cancellable, Link, type Settings, type StipendOptions } from "./link.js";
import { prepare, reliable } from "./transport.js";

/** One step of an answer. Switch on its `case`. */
export type AskEvent = Exclude<AskResponse["event"], { case: "heartbeat" | undefined }>;

/** One person's client. */
export class Stipend {
  /** The generated clients, with the token and typed errors. Their unary calls are retried too. */
  readonly assistant: Client<typeof Assistant>;
  readonly conversations: Client<typeof Conversations>;
  readonly #plain: Transport;
  readonly #settings: Settings;

  constructor({ baseUrl, fetch, token, waitMs = 30_000, silenceMs = 60_000, retries = 5 }: StipendOptions) {
    if (!/^(https?:\/\/|\/)/i.test(baseUrl)) throw new TypeError(`baseUrl must start with https://, http:// or /, and is ${baseUrl}.`);
    if (typeof token !== "function") throw new TypeError("token must be a function that returns the token.");
    this.#settings = { token, waitMs, silenceMs, retries };
    this.#plain = createConnectTransport({ baseUrl, useBinaryFormat: true, ...(fetch && { fetch }) });
    const transport = reliable(this.#plain, this.#settings);
    this.assistant = createClient(Assistant, transport);
    this.conversations = createClient(Conversations, transport);
  }

  /** Returns the person's assistants, budget and use. */
  offered(options: Cancellable = {}): Promise<ListOfferedResponse> {
    return this.assistant.listOffered({}, options);
  }

  /** Agrees to the host that an offer, or one of its fallbacks, showed. */
  async agree(offer: Offer, options: Cancellable = {}): Promise<void> {
    await this.assistant.agree({ assistant: offer.id, host: offer.host }, options);
  }

  /** Streams the answer to one question, which ends with `finished` or throws. It is charged once at most. */
  async *ask(question: MessageInitShape<typeof AskRequestSchema>, { signal }: Cancellable = {}): AsyncGenerator<AskEvent> {
    const [request, waitMs] = prepare(AskRequestSchema, question, this.#settings);
    const [client, link] = [createClient(Assistant, this.#plain), new Link(this.#settings, signal)];
    for (;;) {
      let questionId: string | undefined;
      let answering = false;
      try {
        for await (const { event } of link.request((own) => client.ask(request, own), waitMs + this.#settings.silenceMs)) {
          if (event.case === "heartbeat" || event.case === undefined) continue;
          if (event.case === "started") questionId = event.value.questionId;
          else answering = true;
          yield event;
          if (event.case === "finished") return;
        }
        throw new ConnectionLost("the answer has no end");
      } catch (error) {
        if (error instanceof ConnectionLost && questionId) throw Object.assign(error, { questionId });
        if (answering) throw error;
        await link.recover(error);
      }
    }
  }

  /** Returns a chat whose history the app holds. */
  chat(options: ChatOptions = {}): Chat {
    return new Chat(this, options);
  }

  /** Starts a conversation that the service stores. */
  async createConversation(request: MessageInitShape<typeof CreateConversationRequestSchema> = {}, options: Cancellable = {}): Promise<StoredConversation> {
    const { conversation } = await this.conversations.createConversation(request, options);
    return this.conversation(conversation?.id ?? "");
  }

  /** Returns a stored conversation, of which the app has seen the events up to a number. */
  conversation(id: string, seen = 0n): StoredConversation {
    return new StoredConversation(id, seen, { client: this.conversations, plain: createClient(Conversations, this.#plain), settings: this.#settings });
  }
}
