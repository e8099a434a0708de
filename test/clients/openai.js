import OpenAI, { toFile } from "openai";
import { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } from "openai/helpers/zod";
import { card, recording, weather } from "./app.js";

const connect = (url, apiKey) => new OpenAI({ baseURL: `${url}/v1`, apiKey });
const tool = { name: weather.name, description: weather.description, parameters: weather.schema, function: weather.run };

export const clients = {
  chat(url, token, model, stream) {
    const { completions } = connect(url, token).chat;
    const request = (content) => ({ model, messages: [{ role: "user", content }] });
    return {
      async answer(words) {
        const reply = await completions.create({ ...request(words), stream });
        let [text, usage] = [stream ? "" : reply.choices[0].message.content, reply.usage];
        for await (const chunk of stream ? reply : []) [text, usage] = [text + (chunk.choices[0].delta.content ?? ""), chunk.usage];
        return `${text} ${usage.prompt_tokens} ${usage.completion_tokens}`;
      },
      tools: (words) => completions.runTools({ ...request(words), stream, tools: [zodFunction(tool)] }).finalContent(),
      async schema(words) {
        const body = { ...request(words), response_format: zodResponseFormat(card, "card") };
        return (await (stream ? completions.stream(body).finalChatCompletion() : completions.parse(body))).choices[0].message.parsed.back;
      },
    };
  },

  responses(url, token, model, stream) {
    const { responses } = connect(url, token);
    const ask = (body) => (stream ? responses.stream({ model, ...body }).finalResponse() : responses.parse({ model, ...body }));
    return {
      async answer(input) {
        const reply = await responses.create({ model, input, stream });
        let [text, usage] = [reply.output_text ?? "", reply.usage];
        for await (const event of stream ? reply : []) {
          if (event.type === "response.output_text.delta") text += event.delta;
          usage = event.response?.usage;
        }
        return `${text} ${usage.input_tokens} ${usage.output_tokens}`;
      },
      async tools(content) {
        const input = [{ role: "user", content }];
        for (;;) {
          const { output } = await ask({ input, tools: [zodResponsesFunction(tool)] });
          const calls = output.filter((item) => item.type === "function_call");
          if (calls.length === 0) return output.at(-1).content[0].text;
          input.push(...output, ...calls.map((call) => ({ type: "function_call_output", call_id: call.call_id, output: weather.run(call.parsed_arguments) })));
        }
      },
      schema: async (input) => (await ask({ input, text: { format: zodTextFormat(card, "card") } })).output_parsed.back,
    };
  },
};

export const others = {
  embed: async (url, token) => (await connect(url, token).embeddings.create({ model: "vectors", input: ["a", "b"] })).data[1].embedding[0].toString(),
  transcribe: async (url, token) => (await connect(url, token).audio.transcriptions.create({ model: "whisper", file: await toFile(recording()) })).text,
  models: async (url, token) => (await connect(url, token).models.list()).data[0].id,
};
