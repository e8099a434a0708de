import { ChatAnthropic } from "@langchain/anthropic";
import { tool } from "@langchain/core/tools";
import { ChatOpenAI, OpenAIEmbeddings } from "@langchain/openai";
import { card, weather } from "./app.js";

const openai = (url, apiKey, model) => ({ configuration: { baseURL: `${url}/v1` }, apiKey, model });
const forecast = tool(weather.run, { name: weather.name, description: weather.description, schema: weather.schema });

function using(model, streamed) {
  async function ask(runnable, input) {
    if (!streamed) return runnable.invoke(input);
    let whole;
    for await (const chunk of await runnable.stream(input)) whole = whole?.concat?.(chunk) ?? chunk;
    return whole;
  }
  return {
    async answer(words) {
      const { text, usage_metadata: usage } = await ask(model, words);
      return `${text} ${usage.input_tokens} ${usage.output_tokens}`;
    },
    async tools(content) {
      const messages = [{ role: "user", content }];
      for (;;) {
        const reply = await ask(model.bindTools([forecast]), messages);
        if (reply.tool_calls.length === 0) return reply.text;
        messages.push(reply, ...(await Promise.all(reply.tool_calls.map((call) => forecast.invoke(call)))));
      }
    },
    schema: async (words) => (await ask(model.withStructuredOutput(card), words)).back,
  };
}

export const clients = {
  chat: (url, token, model, streamed) => using(new ChatOpenAI(openai(url, token, model)), streamed),
  responses: (url, token, model, streamed) => using(new ChatOpenAI({ ...openai(url, token, model), useResponsesApi: true }), streamed),
  anthropic: (url, apiKey, model, streamed) => using(new ChatAnthropic({ anthropicApiUrl: url, apiKey, model }), streamed),
};

export const others = {
  embed: async (url, token) => (await new OpenAIEmbeddings(openai(url, token, "vectors")).embedDocuments(["a", "b"]))[1][0].toString(),
};
