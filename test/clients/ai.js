import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { embedMany, experimental_transcribe as transcribe, generateText, Output, stepCountIs, streamText, tool } from "ai";
import { card, recording, weather } from "./app.js";

globalThis.AI_SDK_LOG_WARNINGS = false;

const openai = (url, apiKey) => createOpenAI({ baseURL: `${url}/v1`, apiKey });
const tools = { weather: tool({ description: weather.description, inputSchema: weather.schema, execute: weather.run }) };

function using(model, streamed, providerOptions) {
  async function ask(settings) {
    if (!streamed) return generateText({ model, providerOptions, ...settings });
    const result = streamText({ model, providerOptions, ...settings, onError() {} });
    for await (const part of result.fullStream) if (part.type === "error") throw part.error;
    return result;
  }
  return {
    async answer(prompt) {
      const result = await ask({ prompt });
      const usage = await result.usage;
      return `${await result.text} ${usage.inputTokens} ${usage.outputTokens}`;
    },
    // It is the second turn of a conversation.
    async tools(content) {
      const messages = [{ role: "user", content: "Hi" }];
      messages.push(...(await (await ask({ messages })).response).messages, { role: "user", content });
      return (await ask({ messages, tools, stopWhen: stepCountIs(3) })).text;
    },
    schema: async (prompt) => (await (await ask({ prompt, output: Output.object({ schema: card }) })).output).back,
  };
}

export const clients = {
  default: (url, token, model, streamed) => using(openai(url, token)(model), streamed, { openai: { store: false } }),
  chat: (url, token, model, streamed) => using(openai(url, token).chat(model), streamed),
  anthropic: (url, apiKey, model, streamed) => using(createAnthropic({ baseURL: `${url}/v1`, apiKey })(model), streamed),
};

export const others = {
  forced: (url, token) => clients.anthropic(url, token, "latest", false).schema("A card"),
  unforced: (url, apiKey) =>
    using(createAnthropic({ baseURL: `${url}/v1`, apiKey })("latest"), false, { anthropic: { structuredOutputMode: "outputFormat" } }).schema("Scene schema/a/b/c"),
  embed: async (url, token) => (await embedMany({ model: openai(url, token).embedding("vectors"), values: ["a", "b"] })).embeddings[1][0].toString(),
  transcribe: async (url, token) => (await transcribe({ model: openai(url, token).transcription("whisper"), audio: recording() })).text,
  stored: (url, token) => using(openai(url, token)("claude"), false).tools("Again"),
};
