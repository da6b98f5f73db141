// Swagger UI reads every number as a double. This gives it the ones that would change as text.
import { isContainer, parseJson, printJson, typeOf } from "../workbench/data/values.js";

/** A request's example may be text, which is then shown and sent as it is. */
function printExamples(spec) {
  for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
    const body = operation.requestBody?.content["application/json"];
    if (body?.example) body.example = printJson(body.example, 2);
    for (const example of Object.values(body?.examples ?? {})) example.value = printJson(example.value, 2);
  }
}

/** Each whole number past 2^53 becomes a string, and is added to `quoted`. */
function quoteLongNumbers(value, quoted) {
  const inner = (part) => quoteLongNumbers(part, quoted);
  if (Array.isArray(value)) return value.map(inner);
  if (isContainer(value)) return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, inner(part)]));
  if (typeOf(value) !== "number" || Number.isSafeInteger(value) || !/^-?\d+$/.test(value)) return value;
  quoted.add(String(value));
  return String(value);
}

function indented({ contentType, content }) {
  try {
    return /\bjson/.test(contentType) && printJson(parseJson(content), 2);
  } catch {
    return false;
  }
}

const responseBody = (Original, { React, getComponent }) => (props) => {
  const [text, h] = [indented(props), React.createElement];
  if (!text) return h(Original, props);
  const options = { language: "json", downloadable: true, fileName: "response.json", canCopy: true };
  return h("div", null, h("h5", null, "Response body"), h(getComponent("HighlightCode", true), options, text));
};

/** Swagger UI's maker of samples parses any text that it can, so the numbers pass through it marked. */
const sampler = (original, quoted) => (schema, contentType, config, example) => {
  if (typeof example === "string") return example;
  function mark(_key, value) {
    return quoted.has(value) && this.type !== "string" ? `exact:${value}` : value;
  }
  const sample = original(schema && JSON.parse(JSON.stringify(schema), mark), contentType, config, example);
  return typeof sample === "string" ? sample.replace(/"?exact:(-?\d+)"?/g, "$1") : sample;
};

/** Swagger UI's `spec` and `plugins` for the text of an OpenAPI document. */
export function withExactNumbers(text) {
  const [spec, quoted] = [parseJson(text), new Set()];
  printExamples(spec);
  const plugin = ({ fn }) => ({
    fn: { getSampleSchema: sampler(fn.getSampleSchema, quoted) },
    wrapComponents: { responseBody },
  });
  return { spec: quoteLongNumbers(spec, quoted), plugins: [plugin] };
}
