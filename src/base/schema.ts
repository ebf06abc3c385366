import { Type, type SchemaOptions, type TLiteral, type TUnion } from '@sinclair/typebox';

/** A schema for one of a list of words. */
export function oneOf<const Words extends readonly string[]>(
  words: Words,
  options: SchemaOptions = {},
) {
  const literals = words.map((word) => Type.Literal(word));
  const description = `one of ${words.join(', ')}`;
  return Type.Union(literals, { description, ...options }) as TUnion<TLiteral<Words[number]>[]>;
}
