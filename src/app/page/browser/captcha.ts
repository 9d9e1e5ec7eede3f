import { byId, settings } from './dom.js';
import { state, update } from './state.js';

/** The part of the browser API that Turnstile and reCAPTCHA share. */
interface Vendor {
  render(container: HTMLElement, options: object): unknown;
  reset(widgetId: unknown): void;
}

const FULL_WIDGET_PX = 304;
const LOAD_TIMEOUT_MS = 10_000;

const { widget } = settings;
const container = byId('captcha');
let reset: (() => void) | undefined;
let answer: string | undefined;

/** Loads the vendor's script on first use, so that a visitor who is never challenged never meets the vendor. */
export function showCaptcha(): void {
  if (!widget || !container.hidden) return;
  container.hidden = false;
  const onLoadFailed = (): void => {
    clearTimeout(timer);
    container.hidden = true;
    update({ notice: { kind: 'captcha-missing' } });
  };
  const timer = setTimeout(onLoadFailed, LOAD_TIMEOUT_MS);

  const onCaptchaReady = (): void => {
    clearTimeout(timer);
    container.hidden = false;
    if (state.notice?.kind === 'captcha-missing') update({ notice: undefined });
    // A script that had hung may arrive after its replacement.
    if (reset) return;
    const vendor: Vendor = Reflect.get(window, widget.global);
    const setAnswer = (given?: string): void => {
      answer = given;
      if (given && state.notice?.kind === 'captcha-broken') update({ notice: undefined });
    };
    const id = vendor.render(container, {
      sitekey: widget.siteKey,
      size: container.clientWidth < FULL_WIDGET_PX ? 'compact' : 'normal',
      theme: matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light',
      callback: setAnswer,
      'expired-callback': () => setAnswer(),
      'error-callback': () => update({ notice: { kind: 'captcha-broken' } }),
    });
    reset = () => vendor.reset(id);
  };
  Object.assign(window, { onCaptchaReady });
  const src = `${widget.script}?render=explicit&onload=onCaptchaReady`;
  document.head.append(Object.assign(document.createElement('script'), { src, onerror: onLoadFailed }));
}

/** An answer is good for one attempt, so taking it resets the widget. */
export function takeAnswer(): string | undefined {
  const taken = answer;
  answer = undefined;
  if (taken) reset?.();
  return taken;
}
