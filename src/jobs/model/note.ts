import { Type, type Static } from '@sinclair/typebox';
import { HOLDS } from '../../planner/spec.ts';
import { oneOf } from '../../base/schema.ts';

export const NoteSchema = Type.Object(
  {
    result: oneOf(['refused', 'failed', 'would_bind', 'would_refuse']),
    spec: Type.Optional(Type.String()),
    cpus: Type.Optional(Type.String()),
    hold: Type.Optional(oneOf(HOLDS)),
    export: Type.Optional(Type.Record(Type.String(), Type.String())),
    reason: Type.Optional(Type.String()),
  },
  { description: 'What became of a launch that bound nothing, or what a dry run would have done' },
);

export type Note = Static<typeof NoteSchema>;
