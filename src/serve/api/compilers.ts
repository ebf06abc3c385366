import type { TSchema } from '@sinclair/typebox';
import { TypeCompiler, type TypeCheck } from '@sinclair/typebox/compiler';
import type { FastifyServerOptions } from 'fastify';
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

/** Nothing is coerced or dropped: a mistyped field must be refused. */
function validatorOf({ schema, httpPart }: { schema: TSchema; httpPart: string }) {
  let compiled: TypeCheck<TSchema> | undefined;
  return (input: unknown) => {
    compiled ??= TypeCompiler.Compile(schema);
    const fault = compiled.Check(input) ? undefined : compiled.Errors(input).First();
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
