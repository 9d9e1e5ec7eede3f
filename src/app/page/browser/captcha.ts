import { byId } from './dom.js';

interface WidgetSettings {
  readonly script: string;
  readonly global: string;
  readonly siteKey: string;
  readonly always?: boolean;
}

/** The part of the browser API that Turnstile and reCAPTCHA share. */
interface Vendor {
  render(container: HTMLElement, options: object): unknown;
  reset(widgetId: unknown): void;
}

export const widget: WidgetSettings | null = JSON.parse(byId('widget').textContent ?? 'null');

const container = byId('captcha');
let reset: (() => void) | undefined;
let answer: string | undefined;

/** Loads the vendor's script on first use, so that a visitor who is never challenged never meets the vendor. */
export function showCaptcha(onLoadError: () => void): void {
  if (!widget || !container.hidden) return;
  container.hidden = false;
  const onCaptchaReady = (): void => {
    const vendor: Vendor = Reflect.get(window, widget.global);
    const setAnswer = (token?: string): void => {
      answer = token;
    };
    const options = { sitekey: widget.siteKey, callback: setAnswer, 'expired-callback': () => setAnswer() };
    const id = vendor.render(container, options);
    reset = () => vendor.reset(id);
  };
  Object.assign(window, { onCaptchaReady });
  const script = document.createElement('script');
  script.src = `${widget.script}?render=explicit&onload=onCaptchaReady`;
  script.onerror = () => {
    container.hidden = true;
    onLoadError();
  };
  document.head.append(script);
}

/** An answer is good for one attempt, so taking it resets the widget. */
export function takeAnswer(): string | undefined {
  const taken = answer;
  answer = undefined;
  if (taken) reset?.();
  return taken;
}
