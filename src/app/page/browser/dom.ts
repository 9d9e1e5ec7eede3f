export function byId<Element extends HTMLElement = HTMLElement>(id: string): Element {
  return document.getElementById(id) as Element;
}

export interface WidgetSettings {
  readonly script: string;
  readonly global: string;
  readonly siteKey: string;
  readonly always?: boolean;
}

/** What the deployment has, as the server wrote it into the page. */
export const settings: { readonly widget?: WidgetSettings; readonly hasMail: boolean } = JSON.parse(
  byId('settings').textContent ?? '',
);

export const fields = {
  username: byId<HTMLInputElement>('username'),
  password: byId<HTMLInputElement>('password'),
  lock: byId('lock'),
} as const;
