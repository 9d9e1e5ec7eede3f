// The user's own code, which the guide's samples import.
export declare function passwordIsRight(username: unknown, password: unknown): Promise<boolean>;
export declare function isCurrentCode(userId: string, code: string): Promise<boolean>;
export declare function sendResetMail(address: string): Promise<void>;
export type Customer = { id: string; tokens: number; subscribedAt: Date; extra?: { tokens: number; untilMs: number } };
export declare function saveCustomer(customer: Customer): Promise<void>;
export declare const authenticate: import('hono').MiddlewareHandler;
export declare function complete(prompt: string, maxTokens: number): AsyncIterable<{ text: string; tokens: number }>;
