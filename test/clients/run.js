// Takes real clients through the same scenes, and prints what came of each as a line of JSON.
// test/examples/clients_test.go runs it, and checks the lines.
import * as aiSDK from "./ai.js";
import * as anthropic from "./anthropic.js";
import * as langchain from "./langchain.js";
import * as openai from "./openai.js";

const { STIPEND_URL: url, STIPEND_TOKEN: token, SPENT_TOKEN: spentToken, MODELS: models } = process.env;
const { clients, others } = { ai: aiSDK, anthropic, langchain, openai }[process.argv[2]];

async function play(scene, run) {
  try {
    console.log(JSON.stringify({ scene, said: await run() }));
  } catch (error) {
    console.log(JSON.stringify({ scene, raised: `${error.status ?? error.statusCode ?? ""} ${error.message}` }));
  }
}

for (const [name, connect] of Object.entries(clients)) {
  for (const model of models.split(" ")) {
    for (const streamed of [false, true]) {
      const client = connect(url, token, model, streamed);
      const spent = connect(url, spentToken, model, streamed);
      for (const [kind, ask] of Object.entries({ answer: client.answer, tools: client.tools, schema: client.schema, cut: client.answer, spent: spent.answer })) {
        const scene = `${kind}/${name}/${model}/${streamed}`;
        await play(scene, () => ask(`Scene ${scene}`));
      }
    }
  }
}
for (const [scene, run] of Object.entries(others)) await play(scene, () => run(url, token));
