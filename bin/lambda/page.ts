import { toSettings } from '../../src/app/api/settings.js';
import { type PageAssets, renderPage } from '../../src/app/page/render.js';
import type { HttpResponse } from '../../src/http/response.js';

/** Filled in by the bundler. */
declare const PAGE_ASSETS: PageAssets;

const page = renderPage(PAGE_ASSETS, toSettings(JSON.parse(process.env.API_SETTINGS ?? '{}')));

export const handler = async (): Promise<HttpResponse> => page;
