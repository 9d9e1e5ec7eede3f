// The user's own code, which the guide's samples import.
export declare function passwordIsRight(username: unknown, password: unknown): Promise<boolean>;
export declare function isCurrentCode(userId: string, code: string): Promise<boolean>;
export declare function sendResetMail(address: string): Promise<void>;
export declare function planOf(customer: string): Promise<{ tokens: number; renewsAt: Date }>;
export declare function complete(prompt: string, maxTokens: number): Promise<{ text: string; tokens: number }>;
