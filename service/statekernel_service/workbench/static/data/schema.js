// What a form needs to know of a JSON Schema.
import { isRecord, keysIn, memberOf, typeOf } from "./values.js";

/** The schema with its reference followed, and a union of one taken as that one. */
export function resolved(schema, root) {
  if (!isRecord(schema)) return {};
  const { $ref, allOf, ...own } = schema;
  if ($ref) return { ...resolved(keysIn($ref).reduce(memberOf, root), root), ...own };
  return allOf?.length === 1 ? { ...resolved(allOf[0], root), ...own } : schema;
}

export const choicesOf = (schema) => ("const" in schema ? [schema.const] : schema.enum);

export function variantsOf(schema, root) {
  const listed = Array.isArray(schema.type) && schema.type.map((type) => ({ ...schema, type }));
  const variants = schema.anyOf ?? schema.oneOf ?? (listed || undefined);
  return variants?.flatMap((each) => variantsOf(resolved(each, root), root) ?? resolved(each, root));
}

/** Whether the schema's control can show the value. The worker is what validates it. */
export function fits(schema, value, root) {
  const variants = variantsOf(schema, root);
  if (variants) return variants.some((each) => fits(each, value, root));
  if (choicesOf(schema)) return choicesOf(schema).includes(value);
  if (schema.type === "object" && isRecord(value)) {
    const declared = (key) => !schema.properties || Object.hasOwn(schema.properties, key);
    const tagged = ([key, member]) =>
      choicesOf(resolved(member, root))?.length !== 1 ||
      !Object.hasOwn(value, key) ||
      fits(resolved(member, root), value[key], root);
    return (
      Object.keys(value).every(declared) && Object.entries(schema.properties ?? {}).every(tagged)
    );
  }
  return !schema.type || typeOf(value) === (schema.type === "integer" ? "number" : schema.type);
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
    case "object":
      return Object.fromEntries(
        (schema.required ?? []).map((key) => [key, inner(memberOf(schema.properties, key))]),
      );
    case "array":
      return (schema.prefixItems ?? []).map(inner);
    case "integer":
    case "number":
      return schema.minimum ?? 0;
    case "boolean":
      return false;
    case "string":
      return "";
    default:
      return null;
  }
}

export function typeName(schema, root) {
  const variants = variantsOf(schema, root);
  if (variants) return variants.map((each) => typeName(each, root)).join(" | ");
  if (choicesOf(schema)) return "choice";
  return (schema.properties && schema.title) || schema.format || schema.type || "JSON";
}
