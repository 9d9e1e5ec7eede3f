// Connects the document's events to the actions, and the state to the document.
import { showCaptcha } from './captcha.js';
import { byId, fields, settings } from './dom.js';
import { draw } from './draw.js';
import { askForLink, openLink } from './links.js';
import { checkSession, endSessionIfOver, signOut } from './session.js';
import { signIn } from './sign-in.js';
import { state, update, watch } from './state.js';

const TICK_MS = 250;

/** Two checks fit into the minute for which the page trusts one. */
const CHECK_SESSION_MS = 25_000;

function onNameTyped(): void {
  const { notice, asking } = state;
  const isAboutName = notice && ('name' in notice || notice.kind === 'link-trusted');
  update({
    name: fields.username.value,
    notice: isAboutName ? undefined : notice,
    asking: asking?.trouble ? undefined : asking,
  });
}

// The button is never disabled. That would take the focus from a keyboard user, and support may lift a lock early.
byId('form').addEventListener('submit', (event) => {
  event.preventDefault();
  signIn();
});
fields.username.addEventListener('input', onNameTyped);
byId('reveal').addEventListener('click', () => update({ isPasswordShown: !state.isPasswordShown }));
byId('send-link').addEventListener('click', askForLink);
byId('sign-out').addEventListener('click', signOut);
addEventListener('hashchange', openLink);
const checkSessionInView = (): unknown => document.hidden || checkSession();
document.addEventListener('visibilitychange', checkSessionInView);
setInterval(checkSessionInView, CHECK_SESSION_MS);

// The browser may have filled the form in already.
update({ name: fields.username.value || state.name });
watch(() => draw(state, Date.now()));
setInterval(() => {
  endSessionIfOver();
  draw(state, Date.now());
}, TICK_MS);

if (settings.widget?.always) showCaptcha();
openLink();
checkSession();
