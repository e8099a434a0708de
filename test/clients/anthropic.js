import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import { card, weather } from "./app.js";

const connect = (baseURL, apiKey) => new Anthropic({ baseURL, apiKey });

export const clients = {
  messages(url, token, model, stream) {
    const { messages, beta } = connect(url, token);
    const request = (content) => ({ model, max_tokens: 2000, messages: [{ role: "user", content }] });
    const ask = (body) => (stream ? messages.stream(body).finalMessage() : messages.parse(body));
    return {
      async answer(words) {
        const { content, usage } = await ask(request(words));
        return `${content[0].text} ${usage.input_tokens} ${usage.output_tokens}`;
      },
      async tools(words) {
        const tools = [betaZodTool({ name: weather.name, description: weather.description, inputSchema: weather.schema, run: weather.run })];
        return (await beta.messages.toolRunner({ ...request(words), thinking: { type: "adaptive" }, stream, tools })).content.at(-1).text;
      },
      schema: async (words) => (await ask({ ...request(words), output_config: { format: zodOutputFormat(card) } })).parsed_output.back,
    };
  },
};

export const others = {
  models: async (url, token) => (await connect(url, token).models.list()).data[0].id,
};
