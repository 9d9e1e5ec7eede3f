import { type PageAssets, renderPage } from '../../src/api/page/render.js';
import { toSettings } from '../../src/api/settings.js';
import type { HttpResponse } from '../../src/middy/types.js';

/** Filled in by the bundler. */
declare const PAGE_ASSETS: PageAssets;

const page = renderPage(PAGE_ASSETS, toSettings(JSON.parse(process.env.API_SETTINGS ?? '{}')).captcha);

export const handler = async (): Promise<HttpResponse> => page;
