import { ConnectionLost, type Reason, Refusal, translate } from "./errors.js";

export interface StipendOptions {
  /** The service's HTTP address, such as https://stipend.example.com, without /v1. */
  baseUrl: string;
  /** Returns the person's token, for each request. With `refresh`, the last one was refused. */
  token: (refresh: boolean) => string | Promise<string>;
  /** How long a question waits for other questions' holds to end. Default: 30 s. */
  waitMs?: number;
  /** How long a stream may bring nothing, not even a heartbeat. Default: 60 s. */
  silenceMs?: number;
  /** How often a call is repeated where that is safe. Default: 5. */
  retries?: number;
  /** In place of the global one, such as Electron's net.fetch. */
  fetch?: typeof globalThis.fetch;
}

export interface Cancellable {
  /** Ends the call with the signal's reason. An answer that has started is still charged. */
  signal?: AbortSignal | undefined;
}

export type Settings = Required<Omit<StipendOptions, "baseUrl" | "fetch">>;

interface RequestOptions {
  headers: Headers;
  signal: AbortSignal;
}

/** These say that nothing was done, and that it may work soon. */
const passing: Reason[] = ["TOO_MANY_AT_ONCE", "PROVIDER_BUSY", "STORE_UNAVAILABLE", "ISSUER_UNAVAILABLE", "REPLICA_BUSY", "SHUTTING_DOWN"];
const longestPauseMs = 30_000;
/** A longer timer would fire at once. */
const longestTimerMs = 2 ** 31 - 1;

/** One call's requests to the service: their token, their watch for silence, and when to send another. */
export class Link {
  #failures = 0;
  #token: "usual" | "refused" | "refreshed" = "usual";

  constructor(
    private readonly settings: Settings,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Makes one request, and yields its replies. Only time spent waiting for the next counts as silence. */
  async *request<T>(open: (options: RequestOptions) => AsyncIterable<T>, firstMs: number): AsyncGenerator<T> {
    const token = String(await this.#unlessAborted(() => this.settings.token(this.#token === "refused"))).trim();
    if (this.#token === "refused") this.#token = "refreshed";
    this.signal?.throwIfAborted();
    // Headers would quote the token in its error.
    if (/[^ -~]/.test(token)) throw new TypeError("The token has a line break, or a character outside ASCII.");
    const headers = new Headers({ authorization: `Bearer ${token}` });
    const own = new AbortController();
    const cancel = (): void => own.abort(this.signal?.reason);
    const watch = (ms: number): ReturnType<typeof setTimeout> =>
      setTimeout(() => own.abort(new ConnectionLost(`nothing came for ${ms} ms`)), Math.min(ms, longestTimerMs));
    this.signal?.addEventListener("abort", cancel);
    let timer = watch(firstMs);
    try {
      for await (const reply of open({ headers, signal: own.signal })) {
        clearTimeout(timer);
        yield reply;
        own.signal.throwIfAborted();
        timer = watch(this.settings.silenceMs);
      }
    } catch (error) {
      throw own.signal.aborted ? own.signal.reason : translate(error);
    } finally {
      clearTimeout(timer);
      this.signal?.removeEventListener("abort", cancel);
      own.abort();
    }
  }

  /** Notes that the call got further, so that later failures are retried afresh. */
  progressed(): void {
    this.#failures = 0;
    this.#token = "usual";
  }

  /** Returns once another request may be made after an error, or throws that error. */
  async recover(error: unknown): Promise<void> {
    const refusal = error instanceof Refusal ? error : undefined;
    if (refusal?.reason === "INVALID_TOKEN" && this.#token === "usual") {
      this.#token = "refused";
      return;
    }
    const pauseMs = refusal?.retryAfterMs ?? Math.min(1000 * 2 ** this.#failures, longestPauseMs);
    const passes = refusal ? passing.includes(refusal.reason) : error instanceof ConnectionLost;
    if (!passes || pauseMs > longestPauseMs || this.#failures++ >= this.settings.retries) throw error;
    await this.#pause(pauseMs * (1 + Math.random() / 4));
  }

  #unlessAborted<T>(work: () => T | Promise<T>): Promise<T> {
    this.signal?.throwIfAborted();
    const result = Promise.resolve(work());
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(this.signal?.reason);
      this.signal?.addEventListener("abort", abort);
      void result.then(resolve, reject).finally(() => this.signal?.removeEventListener("abort", abort));
    });
  }

  async #pause(ms: number): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      await this.#unlessAborted(() => new Promise((resolve) => (timer = setTimeout(resolve, ms))));
    } finally {
      clearTimeout(timer);
    }
  }
}
