// What the app has, whichever client it uses.
import { readFileSync } from "node:fs";
import { z } from "zod";

export const card = z.object({ front: z.string(), back: z.string() });

export const weather = {
  name: "weather",
  description: "The weather in a city",
  schema: z.object({ city: z.string() }),
  run: ({ city }) => `sunny in ${city}`,
};

export const recording = () => readFileSync(process.env.RECORDING);
