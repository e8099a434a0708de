// Prints the table of prices that is built into the binary, from the installed @pydantic/genai-prices.
import { waitForUpdate } from "@pydantic/genai-prices";

const [version, published] = process.argv.slice(2);
const providers = await waitForUpdate();
if (!providers || !/^\d{4}-\d\d-\d\d/.test(published)) throw new Error("Give the package's version, and when it was published.");

/**
 * Returns an object's JSON without its closing brace.
 * @param {object} fields
 */
const opened = (fields) => JSON.stringify(fields).slice(0, -1);

// A line for each model, so that a change of prices reads well as a diff.
const listed = providers.map(({ id, api_pattern, model_match, provider_match, fallback_model_providers, models }) => {
  const lines = models.map(({ id, match, context_window, prices }) => JSON.stringify({ id, match, context_window, prices }));
  return `${opened({ id, api_pattern, model_match, provider_match, fallback_model_providers })},"models":[\n${lines.join(",\n")}\n]}`;
});
const credit = `pydantic/genai-prices ${version}. MIT License, Copyright (c) Pydantic Services Inc. 2025 to present.`;
console.log(`${opened({ credit, date: published.slice(0, 10) })},"providers":[\n${listed.join(",\n")}\n]}`);
