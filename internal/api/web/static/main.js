// Shows the view that the address names.

import { activity } from './activity.js';
import { overview } from './overview.js';
import { currentRoute, href } from './route.js';
import { caller } from './rpc.js';
import { run } from './run.js';
import { adoptTokenFromAddress, forgetToken, signInForm, storedToken } from './session.js';

const views = new Map([['overview', overview], ['activity', activity], ['run', run]]);
const main = document.querySelector('main');
const nav = document.querySelector('nav');
let visit = new AbortController();

// Each visit builds new elements and cancels the calls of the last, so a late answer has nothing to overwrite.
function show(refusal) {
  adoptTokenFromAddress();
  visit.abort();
  visit = new AbortController();
  const { view, params } = currentRoute();
  const name = views.has(view) ? view : 'overview';
  const token = storedToken();
  const focused = document.activeElement?.id;

  nav.hidden = !token;
  for (const link of nav.querySelectorAll('a')) link.ariaCurrent = link.hash === href(name) ? 'page' : null;
  main.replaceChildren(token ? views.get(name)(params, caller(token, visit.signal, signOut)) : signInForm(refusal, show));
  document.title = `${main.querySelector('h1').textContent} · auditlake`;
  (main.querySelector('[name=token]') ?? document.getElementById(focused) ?? main.querySelector('h1')).focus({ preventScroll: true });
}

function signOut(refusal) {
  forgetToken();
  show(refusal);
}

document.getElementById('sign-out').addEventListener('click', () => signOut());
addEventListener('hashchange', () => {
  show();
  scrollTo(0, 0);
});
show();
