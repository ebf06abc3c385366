/** What a report can rank, and by what. The command line needs these before it loads any command. */
export const GROUPINGS = ['user', 'account', 'partition', 'code', 'cause', 'node', 'job'] as const;
export const ORDERS = ['lost', 'taken', 'idle-gpus'] as const;

export type Grouping = (typeof GROUPINGS)[number];
export type Order = (typeof ORDERS)[number];
