// What a form needs to know of a JSON Schema.
import { isUnparsed } from "./draft.js";
import { isContainer, isRecord, keysIn, memberOf, typeOf } from "./values.js";

/** The schema with its reference followed, and a union of one taken as that one. */
export function resolved(schema, root) {
  if (!isRecord(schema)) return {};
  const { $ref, allOf, anyOf, ...own } = schema;
  if ($ref) return { ...resolved(keysIn($ref).reduce(memberOf, root), root), ...own };
  // pydantic also takes a Decimal as a number, but reads that as a float, so 10.10 would be 10.1.
  const decimal = anyOf?.some((each) => each.format === "decimal");
  const options = anyOf?.filter((each) => !(decimal && each.type === "number"));
  const parts = options ?? allOf;
  if (parts?.length === 1) return { ...resolved(parts[0], root), ...own };
  return options ? { ...own, anyOf: options } : schema;
}

export const choicesOf = (schema) => ("const" in schema ? [schema.const] : schema.enum);

/** Whether the schema allows one value alone, like the member that tells a union's types apart. */
export const isTag = (schema) => choicesOf(schema)?.length === 1;

export function variantsOf(schema, root) {
  const { default: _, ...shared } = schema;
  const listed = Array.isArray(schema.type) && schema.type.map((type) => ({ ...shared, type }));
  const variants = schema.anyOf ?? schema.oneOf ?? (listed || undefined);
  return variants?.flatMap((each) => variantsOf(resolved(each, root), root) ?? resolved(each, root));
}

/** The keys that a record or a tuple declares, each with its schema. */
export const membersOf = (schema, root) =>
  Object.entries(schema.properties ?? schema.prefixItems ?? {}).map(([key, each]) => [key, resolved(each, root)]);

/** Whether the schema's control can show the value. The worker is what validates it. */
export function fits(schema, value, root) {
  const variants = variantsOf(schema, root);
  if (variants) return variants.some((each) => fits(each, value, root));
  if (choicesOf(schema)) return choicesOf(schema).includes(value);
  if (isUnparsed(value)) return value.type === schema.type;
  if (schema.type === "integer") return typeOf(value) === "number" && /^-?\d+$/.test(value);
  if (schema.type && schema.type !== typeOf(value)) return false;
  if (!isContainer(value)) return true;
  const declared = (key) => Object.hasOwn(schema.properties, key);
  const agrees = ([key, member]) => !isTag(member) || !Object.hasOwn(value, key) || fits(member, value[key], root);
  return (!schema.properties || Object.keys(value).every(declared)) && membersOf(schema, root).every(agrees);
}

/** A value to start from: the default, or the least that the schema allows. */
export function blank(given, root, depth = 0) {
  const schema = resolved(given, root);
  if ((schema.default ?? null) !== null) return schema.default;
  // A type may require a member of its own type.
  if (depth > 8) return null;
  const inner = (part) => blank(part, root, depth + 1);
  const variants = variantsOf(schema, root);
  if (variants) return inner(variants.find((each) => each.type !== "null"));
  if (choicesOf(schema)) return choicesOf(schema)[0];
  switch (schema.type) {
    case "object": {
      const needed = ([key, member]) => schema.required?.includes(key) || isTag(member);
      return Object.fromEntries(membersOf(schema, root).filter(needed).map(([key, member]) => [key, inner(member)]));
    }
    case "array":
      return (schema.prefixItems ?? []).map(inner);
    case "integer":
    case "number":
      return fits(schema, schema.minimum, root) ? schema.minimum : 0;
    case "boolean":
      return false;
    case "string":
      return schema.format === "decimal" ? "0" : "";
    default:
      return null;
  }
}

/** A value of one of a union's types. If it could pass for another, its defaults are written out. */
export function blankVariant(variant, variants, root) {
  const least = blank(variant, root);
  if (!variant.properties || !variants.some((each) => each !== variant && fits(each, least, root))) return least;
  const defaulted = membersOf(variant, root).filter(([, member]) => "default" in member);
  return { ...Object.fromEntries(defaulted.map(([key, member]) => [key, member.default])), ...least };
}

const EXAMPLES = {
  date: "2030-01-31",
  "date-time": "2030-01-31T09:30:00Z",
  time: "09:30:00",
  duration: "PT1H30M",
  uuid: "6f1c2a9e-3b7d-4c58-9a10-5e2f8d4b7c63",
};

export const exampleOf = (schema) => schema.examples?.[0] ?? memberOf(EXAMPLES, schema.format);

const SHAPES = { date: /^\d{4}-\d\d-\d\d$/, "date-time": /^\d{4}-\d\d-\d\dT\d\d:/, time: /^\d\d:\d\d:\d\d/ };

/** A string's format. A time that may lack an offset has none, and is known by its example. */
export const formatOf = (schema) =>
  schema.format ?? Object.keys(SHAPES).find((format) => SHAPES[format].test(schema.examples?.[0]));

export function typeName(schema, root) {
  const variants = variantsOf(schema, root);
  if (variants) return variants.map((each) => typeName(each, root)).join(" | ");
  if (choicesOf(schema)) return "choice";
  const record = schema.properties ?? schema.prefixItems;
  return (record && schema.title) || (schema.type === "string" && formatOf(schema)) || schema.type || "JSON";
}
