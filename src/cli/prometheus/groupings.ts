/** What a report can rank. The command line needs this list before it loads any command. */
export const GROUPINGS = ['user', 'account', 'partition', 'code', 'node'] as const;

export type Grouping = (typeof GROUPINGS)[number];
