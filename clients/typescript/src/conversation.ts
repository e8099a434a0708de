import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Client } from "@connectrpc/connect";

import { type Content, userMessage } from "./content.js";
import type { Conversations, Decision, Event, Permission, SendTurnRequestSchema } from "./gen/stipend/v1/conversations_pb.js";
import { type Cancellable, Link, type Settings } from "./link.js";

type TurnOptions = Omit<Exclude<MessageInitShape<typeof SendTurnRequestSchema>, { $typeName: string }>, "conversationId" | "message">;

interface Service {
  client: Client<typeof Conversations>;
  plain: Client<typeof Conversations>;
  settings: Settings;
}

/** A conversation that the service stores, whose turns run on without the app. */
export class StoredConversation {
  constructor(
    readonly id: string,
    /** The number of the last event that was yielded. Keep it with the id, to resume. */
    public seen: bigint,
    private readonly service: Service,
  ) {}

  /** Starts a turn, and streams its events until it ends or waits for a permission. */
  async *send(content: Content, { signal, ...turn }: TurnOptions & Cancellable = {}): AsyncGenerator<Event> {
    const sent = await this.service.client.sendTurn({ ...turn, conversationId: this.id, message: userMessage(content) }, { signal });
    for await (const event of this.events({ after: sent.after, signal })) {
      yield event;
      if (["turnCompleted", "turnFailed", "turnStopped"].includes(event.kind.case ?? "")) return;
    }
  }

  /** Streams the events that were not seen, until no turn is running. A break leaves no gap and no repeat. */
  async *events({ after = this.seen, signal }: { after?: bigint } & Cancellable = {}): AsyncGenerator<Event> {
    const { plain, settings } = this.service;
    const link = new Link(settings, signal);
    for (;;) {
      let items = 0;
      try {
        for await (const { item } of link.request((own) => plain.watchEvents({ conversationId: this.id, after, whileThinking: true }, own), settings.silenceMs)) {
          if (++items > 1) link.progressed(); // every watch starts with a heartbeat
          if (item.case !== "event") continue;
          this.seen = after = item.value.number;
          yield item.value;
        }
        return;
      } catch (error) {
        await link.recover(error);
      }
    }
  }

  /** Answers the permission that was shown. `events()` has what follows. */
  async reply(permission: Permission, decision: Decision, options: Cancellable = {}): Promise<void> {
    await this.service.client.reply({ conversationId: this.id, permissionId: permission.id, decision }, options);
  }

  /** Stops the turn that is running or waiting, if there is one. */
  async stop(options: Cancellable = {}): Promise<void> {
    await this.service.client.stopTurn({ conversationId: this.id }, options);
  }
}
