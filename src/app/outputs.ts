export const DEFAULT_STACK_NAME = 'LambdaLimiter';

/** What the reference stack tells the CLI. Any stack with these outputs works with `--stack`. */
export interface StackOutputs {
  readonly LimiterTableName: string;
  readonly LimiterSecretArn: string;
  /** The limiters as coded, as JSON. */
  readonly Limiters?: string;
  readonly AccountsTableName?: string;
  readonly Url?: string;
}
