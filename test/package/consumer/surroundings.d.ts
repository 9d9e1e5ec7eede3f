// What the shorter samples in the docs take as given.
declare const store: import('lambda-limiter').Store;
declare const secret: string;
declare const username: string;
declare const ip: string;
declare const stack: import('aws-cdk-lib').Stack;
declare const api: import('aws-cdk-lib/aws-apigateway').RestApi;
declare const table: import('lambda-limiter/cdk').LimiterTable;
declare function passwordIsRight(): Promise<boolean>;
declare const password: string;
declare function work(): Promise<void>;
