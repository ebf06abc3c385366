type Write = (fields: object, message: string) => void;

/** The part of pino that code below the edges uses. Users' text goes in fields, never messages. */
export interface Log {
  readonly debug: Write;
  readonly info: Write;
  readonly warn: Write;
  readonly error: Write;
}
