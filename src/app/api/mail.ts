import { SESv2Client, SendEmailCommand } from '@aws-sdk/client-sesv2';

export interface Mail {
  readonly to: string;
  readonly subject: string;
  readonly text: string;
}

export type SendMail = (mail: Mail) => Promise<void>;

export function sesMailer(from: string): SendMail {
  // One attempt, because a resent request would be a second mail.
  const client = new SESv2Client({ maxAttempts: 1 });
  return async ({ to, subject, text }) => {
    const Simple = { Subject: { Data: subject }, Body: { Text: { Data: text, Charset: 'UTF-8' } } };
    const input = { FromEmailAddress: from, Destination: { ToAddresses: [to] }, Content: { Simple } };
    await client.send(new SendEmailCommand(input), { abortSignal: AbortSignal.timeout(10_000) });
  };
}
