// What the library must do against the real binary, in Node and in a browser alike. test/stage has the controls and the model.

import { ConnectionLost, Decision, Refusal, Stipend, ToolLimit } from "stipend-client";

function equal(got, want) {
  if (JSON.stringify(got) !== JSON.stringify(want)) throw new Error(`got ${JSON.stringify(got)}, want ${JSON.stringify(want)}`);
}

async function fails(promise, kind) {
  const error = await promise.then(() => new Error("nothing was thrown"), (thrown) => thrown);
  if (!(error instanceof kind)) throw error;
  return error;
}

/** Returns the text of a stream of either kind. It calls atText once, after the first. */
async function textOf(events, atText = () => {}) {
  let text = "";
  for await (const event of events) {
    const { case: kind, value } = event.kind ?? event;
    if (kind === "turnFailed") throw Refusal.of(value);
    if (kind !== "textDelta") continue;
    if (text === "") await atText();
    text += value.text;
  }
  return text;
}

const question = (text) => ({ messages: [{ role: 1, parts: [{ kind: { case: "text", value: text } }] }] });
const clock = (run) => ({ name: "clock", description: "The time", inputSchema: { type: "object" }, run });

const scenarios = {
  async "a refusal, an agreement and an answer"({ stage, me, client }) {
    const stipend = client();
    const refusal = await fails(textOf(stipend.ask(question("Hi"))), Refusal);
    equal([refusal.reason, refusal.metadata.host], ["NOT_AGREED", "127.0.0.1"]);
    await stipend.agree((await stipend.offered()).assistants[0]);
    const asked = { ...question("Zoë"), requestId: "mine" };
    equal(await textOf(stipend.ask(asked)), "You said: Zoë");
    equal((await fails(textOf(stipend.ask(asked)), Refusal)).reason, "ALREADY_ASKED");
    equal((await stipend.assistant.embed({ inputs: ["a"] })).embeddings[0].values.length, 3);
    const data = Uint8Array.from(atob(await stage("recording")), (c) => c.charCodeAt(0));
    equal((await stipend.assistant.transcribe({ audio: { mediaType: "audio/wav", data } })).text, "Hello");
    let exported = "";
    for await (const piece of stipend.assistant.exportOwnData({})) exported += piece.json;
    equal(exported.includes(me), true);
    equal(await stage("charged", me), "3");
  },

  async "a spent budget"({ stage, me, agreed }) {
    const stipend = await agreed();
    await stage("use-up", me);
    const { reason, limit, scope, resetsAt } = await fails(textOf(stipend.ask(question("Hi"))), Refusal);
    equal([reason, limit, scope, resetsAt.toISOString().slice(10)], ["LIMIT_REACHED", "daily_cost_micros", "person", "T00:00:00.000Z"]);
  },

  async "a tool loop, its errors and its bound"({ me, agreed, sent }) {
    const stipend = await agreed();
    const chat = stipend.chat({ tools: [clock(({ zone }) => `noon in ${zone}`)], toolChoice: "required" });
    equal(await textOf(chat.send(`clock ${me}`)), "It is noon in UTC");
    const last = await sent(`clock ${me}`);
    equal([last.messages[1].content[0].signature, last.tool_choice?.type ?? "auto", chat.history.length], ["signed", "auto", 4]);

    const broken = stipend.chat({ history: chat.history, tools: [clock(() => Promise.reject(new Error("stopped")))] });
    equal(await textOf(broken.send(`clock again ${me}`)), "It is stopped");
    equal((await sent(`clock again ${me}`)).messages[6].content[0].is_error, true);

    let runs = 0;
    const endless = stipend.chat({ tools: [clock(() => ++runs)], maxRounds: 3 });
    equal([(await fails(textOf(endless.send("loop")), ToolLimit)).rounds, runs], [3, 2]);
    equal(await textOf(endless.send("Hi")), "You said: Hi");
  },

  async "a history that stays fit to send"({ stage, me, agreed, sent }) {
    const chat = (await agreed()).chat({ mode: "notes" });
    await textOf(chat.send("One"));
    await textOf(chat.send("decline"));
    equal((await fails(textOf(chat.send("reject")), Refusal)).reason, "PROVIDER_REFUSED");
    equal((await fails(textOf(chat.send(`break ${me}`)), Refusal)).reason, "PROVIDER_FAILED");
    equal([chat.history.length, await stage("requests", `break ${me}`)], [2, "1"]);

    const stop = new AbortController();
    await fails(textOf(chat.send(`list ${me}`, { signal: stop.signal }), async () => {
      equal((await fails(textOf(chat.send("Meanwhile")), Error)).message, "This chat is still answering.");
      stop.abort(new RangeError("stopped"));
    }), RangeError);
    await stage("release", `list ${me}`);
    await textOf(chat.send(`Two ${me}`));
    const types = (await sent(`Two ${me}`)).messages.map((m) => m.content.map((part) => part.type).join());
    equal(types, ["text", "text", "text", "tool_use", "tool_result,text"]);
  },

  async "a send that interrupts another"({ stage, me, agreed }) {
    const [chat, stop] = [(await agreed()).chat(), new AbortController()];
    const left = chat.send(`hold ${me}`, { signal: stop.signal });
    await left.next();
    stop.abort(new RangeError("stopped"));
    equal(await textOf(chat.send("Hi")), "You said: Hi");
    await stage("release", `hold ${me}`);
    await fails(textOf(left), RangeError);
    equal(chat.history.length, 2);

    const slow = new AbortController();
    const interrupting = async () => (slow.abort(new RangeError("stopped")), textOf(tooled.send("Hi")));
    const tooled = (await agreed()).chat({ tools: [clock(interrupting)] });
    await fails(textOf(tooled.send(`clock ${me}`, { signal: slow.signal })), RangeError);
    equal(tooled.history.at(-1).parts[0].kind.value, "You said: Hi");
  },

  async "a careless set-up"({ stage, me, client }) {
    for (const bad of [{ baseUrl: "127.0.0.1:1" }, { baseUrl: undefined }, { token: "text" }]) await fails((async () => client(bad))(), TypeError);
    const token = await stage("token", me);
    equal((await client({ token: () => `${token}\n`, silenceMs: Infinity }).offered()).assistants.length, 1);
    equal((await fails(client({ token: () => `${token}\nx` }).offered(), TypeError)).message.includes(token), false);
    const stop = new AbortController();
    const hanging = client({ token: () => new Promise(() => {}) }).offered({ signal: stop.signal });
    setTimeout(() => stop.abort(new RangeError("stopped")));
    await fails(hanging, RangeError);
    const refusing = () => Promise.reject(new TypeError("fetch failed", { cause: new Error("ECONNREFUSED") }));
    equal((await fails(client({ fetch: refusing, retries: 0 }).offered(), ConnectionLost)).message.endsWith("ECONNREFUSED"), true);
    const pausing = new AbortController();
    const refusingAndStopped = () => (setTimeout(() => pausing.abort(new RangeError("stopped")), 100), refusing());
    await fails(client({ fetch: refusingAndStopped }).offered({ signal: pausing.signal }), RangeError);
  },

  async "an expired token"({ stage, me, agreed, client }) {
    await agreed();
    const [old, fresh, asked] = [await stage("expired-token", me), await stage("token", me), []];
    const supplying = (next) => client({ token: (refresh) => (asked.push(refresh), refresh ? next : old) });
    equal(await textOf(supplying(fresh).ask(question("Hi"))), "You said: Hi");
    equal((await supplying(fresh).offered()).assistants.length, 1);
    equal((await fails(textOf(supplying(old).ask(question("Hi"))), Refusal)).reason, "INVALID_TOKEN");
    equal(asked, [false, true, false, true, false, true]);
  },

  async "a cut in mid-answer"({ stage, me, agreed }) {
    const stipend = await agreed();
    const cut = (words) => async () => {
      for (const [control, argument] of [["cut"], ["restore"], ["release", words]]) await stage(control, argument);
    };
    const lost = await fails(textOf(stipend.ask(question(`hold 1 ${me}`)), cut(`hold 1 ${me}`)), ConnectionLost);
    equal([lost.questionId.length, await stage("charged", me)], [36, "1"]);

    const conversation = await stipend.createConversation();
    equal(await textOf(conversation.send(`hold 2 ${me}`), cut(`hold 2 ${me}`)), "Hello, world");
    equal([await stage("requests", `hold 2 ${me}`), await stage("charged", me)], ["1", "2"]);
    equal(await textOf(stipend.conversation(conversation.id).events()), "Hello, world");
    equal(await textOf(stipend.conversation(conversation.id, conversation.seen).events()), "");
  },

  async "a reply that is lost"({ stage, me, agreed, client }) {
    await agreed();
    const lost = new Set();
    const stipend = client({
      async fetch(url, init) {
        const response = await fetch(url, init);
        if (lost.has(url)) return response;
        lost.add(url);
        await response.arrayBuffer();
        throw new TypeError("lost");
      },
    });
    equal((await fails(textOf(stipend.ask(question("Hi"))), Refusal)).reason, "ALREADY_ASKED");
    equal(await textOf((await stipend.createConversation()).send("Hi")), "You said: Hi");
    equal([(await stipend.conversations.listConversations({})).conversations.length, await stage("charged", me)], [1, "2"]);
  },

  async "a silent connection"({ stage, me, agreed, client }) {
    await agreed();
    const stipend = client({ silenceMs: 3000, waitMs: 0 });
    const lost = await fails(textOf(stipend.ask(question(`hold ${me}`)), () => stage("silence")), ConnectionLost);
    equal(lost.message.endsWith("nothing came for 3000 ms"), true);
    for (const control of ["cut", "restore"]) await stage(control);
    await stage("release", `hold ${me}`);
    equal(await textOf(stipend.ask(question("Hi"))), "You said: Hi");
  },

  async "a replica's restart"({ stage, me, agreed, client }) {
    const conversation = await (await agreed()).createConversation();
    const turn = textOf(conversation.send(`hold ${me}`), async () => {
      await stage("kill");
      let tries = 0;
      const token = await stage("token", me);
      const patient = client({ token: async () => (++tries === 2 && (await stage("start")), token) });
      equal(await textOf(patient.ask(question("Hi"))), "You said: Hi");
    });
    equal((await fails(turn, Refusal)).reason, "INTERRUPTED");
    equal(await textOf(conversation.send("Again")), "You said: Again");
    equal(await stage("charged", me), "3");
  },

  async "a permission, and a stop"({ stage, me, agreed }) {
    const conversation = await (await agreed()).createConversation({ mode: "notes" });
    let last;
    for await (last of conversation.send("clear"));
    equal(last.kind.value.call.name, "clear_notes");
    await conversation.reply(last.kind.value, Decision.ALLOW);
    equal(await textOf(conversation.events()), "Cleared.");
    equal(await textOf(conversation.send(`hold ${me}`), () => conversation.stop()), "Hello");
    await stage("release", `hold ${me}`);
  },
};

/** Runs every scenario, each as a new person, and returns a line for each. */
export async function runAll(baseUrl, stageUrl, place) {
  const stage = async (control, argument = "") => {
    const response = await fetch(`${stageUrl}/${control}?${encodeURIComponent(argument)}`, { method: "POST" });
    if (!response.ok) throw new Error(`${control}: ${await response.text()}`);
    return response.text();
  };
  const lines = [];
  for (const [name, scenario] of Object.entries(scenarios)) {
    const me = `${place}-${lines.length}`;
    const client = (options) => new Stipend({ baseUrl, token: () => stage("token", me), ...options });
    const agreed = async () => {
      const stipend = client();
      await stipend.agree((await stipend.offered()).assistants[0]);
      return stipend;
    };
    const sent = async (words) => JSON.parse(await stage("last-request", words));
    lines.push(await scenario({ stage, me, client, agreed, sent }).then(() => `ok ${name}`, (error) => `FAILED ${name}: ${error}\n${error.stack}`));
  }
  return lines.join("\n");
}
