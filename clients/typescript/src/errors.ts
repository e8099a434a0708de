import { fromBinary } from "@bufbuild/protobuf";
import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";

import { ErrorInfoSchema, RetryInfoSchema } from "./gen/stipend/client/details_pb.js";
import type { TurnFailed } from "./gen/stipend/v1/conversations_pb.js";
import type { ErrorReason } from "./gen/stipend/v1/errors_pb.js";

/** A reason of errors.proto, such as "NOT_AGREED", or one that a later service has added. */
export type Reason = keyof typeof ErrorReason | (string & {});

/** The service said no, or the provider failed. The message is a sentence that you can show. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  /** The limit that is in the way, such as daily_cost_micros, and whose it is: person, group, plan or instance. */
  readonly limit: string | undefined;
  readonly scope: string | undefined;
  /** When that limit starts afresh. */
  readonly resetsAt: Date | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(
    readonly reason: Reason,
    message: string,
    readonly metadata: Readonly<Record<string, string>> = {},
    retryAfter?: Duration,
    /** The status code. A stored turn's failure has none. */
    readonly code?: Code,
  ) {
    super(message);
    this.limit = metadata.limit;
    this.scope = metadata.scope;
    this.resetsAt = metadata.resets_at ? new Date(metadata.resets_at) : undefined;
    this.retryAfterMs = retryAfter && durationMs(retryAfter);
  }

  /** Returns a stored turn's failure as a Refusal. */
  static of(failed: TurnFailed): Refusal {
    return new Refusal(failed.reason, failed.message, failed.metadata, failed.retryAfter);
  }
}

/** The service was not reached, or its reply broke off or fell silent. */
export class ConnectionLost extends Error {
  override readonly name = "ConnectionLost";
  /** Set if the question had started. It is then charged, though its answer is lost. */
  questionId: string | undefined;

  constructor(what: string, cause?: unknown) {
    super(`The connection to Stipend is lost: ${what}`, { cause });
  }
}

/** The model still wanted tools in a chat's last round. */
export class ToolLimit extends Error {
  override readonly name = "ToolLimit";

  constructor(readonly rounds: number) {
    super(`The model still wanted tools after ${rounds} rounds.`);
  }
}

const networkCodes = [Code.Unknown, Code.Unavailable, Code.DeadlineExceeded, Code.Canceled];

/** Returns a Refusal or a ConnectionLost for a call's error, or else a ConnectError. */
export function translate(thrown: unknown): Error {
  const error = ConnectError.from(thrown);
  const detail = (name: string): Uint8Array | undefined => error.details.flatMap((d) => ("type" in d && d.type === `google.rpc.${name}` ? [d.value] : []))[0];
  const [info, retry] = [detail("ErrorInfo"), detail("RetryInfo")];
  if (info) {
    const { reason, metadata } = fromBinary(ErrorInfoSchema, info);
    return new Refusal(reason, error.rawMessage, metadata, retry && fromBinary(RetryInfoSchema, retry).retryDelay, error.code);
  }
  // A stream that is cut within a message is a protocol error to Connect.
  return networkCodes.includes(error.code) || error.rawMessage.startsWith("protocol error") ? new ConnectionLost(rootCause(error), error) : error;
}

/** Node says only "fetch failed", and has the reason further down. */
function rootCause(error: ConnectError): string {
  let root: Error = error;
  while (root.cause instanceof Error) root = root.cause;
  if (root instanceof AggregateError && root.errors[0] instanceof Error) root = root.errors[0];
  return root instanceof ConnectError ? root.rawMessage : root.message;
}
