import { create, type DescMessage, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { type Duration, durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import type { Transport } from "@connectrpc/connect";

import { Link, type Settings } from "./link.js";

/** Embeddings and transcriptions come whole, with no heartbeat before them. */
const slowCalls = ["Embed", "Transcribe"];
const slowMs = 30 * 60_000;

/** Returns a request with its `request_id` and `wait`, where it has those fields, and how long it may wait. */
export function prepare<D extends DescMessage>(schema: D, given: MessageInitShape<D>, settings: Settings): [MessageShape<D>, number] {
  const request = { ...create(schema, given) } as MessageShape<D> & { requestId?: string; wait?: Duration };
  // crypto.randomUUID is missing on pages without HTTPS.
  if (schema.field.requestId) request.requestId ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
  if (schema.field.wait) request.wait ??= durationFromMs(settings.waitMs);
  return [request, request.wait ? durationMs(request.wait) : 0];
}

/** Gives the generated clients a token and typed errors, and repeats unary calls where that is safe. */
export function reliable(plain: Transport, settings: Settings): Transport {
  const merged = (given: HeadersInit | undefined, own: Headers): Headers => new Headers([...new Headers(given), ...own]);
  return {
    async unary(method, signal, timeoutMs, header, input, values) {
      const link = new Link(settings, signal);
      const [request, waitMs] = prepare(method.input, input, settings);
      for (;;) {
        try {
          const replies = link.request(async function* (own) {
            yield await plain.unary(method, own.signal, timeoutMs, merged(header, own.headers), request as typeof input, values);
          }, waitMs + (slowCalls.includes(method.name) ? slowMs : settings.silenceMs));
          for await (const reply of replies) return reply;
        } catch (error) {
          await link.recover(error);
        }
      }
    },
    async stream(method, signal, timeoutMs, header, input, values) {
      const message = new Link(settings, signal).request(async function* (own) {
        yield* (await plain.stream(method, own.signal, timeoutMs, merged(header, own.headers), input, values)).message;
      }, settings.waitMs + settings.silenceMs);
      return { stream: true, service: method.parent, method, header: new Headers(), trailer: new Headers(), message };
    },
  };
}
