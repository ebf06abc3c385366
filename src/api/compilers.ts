import type { TSchema } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import type { FastifyServerOptions } from 'fastify';
import { Problem } from '../problem.ts';
import { quote } from '../text.ts';

/** Nothing is coerced or dropped: a mistyped field must be refused. */
function validatorOf({ schema, httpPart }: { schema: TSchema; httpPart: string }) {
  return (input: unknown) => {
    const fault = Value.Check(schema, input) ? undefined : Value.Errors(schema, input).First();
    if (!fault) return true;
    const where = fault.path === '' ? '' : ` at ${quote(fault.path)}`;
    return { error: new Problem('bad-request', `bad ${httpPart}${where}: ${fault.message}`) };
  };
}

/**
 * In place of fastify's two schema compilers, which would take a third of the daemon's own memory.
 * The tests check the answers against their schemas.
 */
export const SCHEMA_CONTROLLER = {
  compilersFactory: {
    buildValidator: () => validatorOf,
    buildSerializer: () => () => JSON.stringify,
  },
} as unknown as FastifyServerOptions['schemaController'];
