// The read token lives in this tab's session storage, and in no address.

import { h } from './dom.js';
import { form, title } from './parts.js';
import { href } from './route.js';

const key = 'auditlake.token';

export const storedToken = () => sessionStorage.getItem(key);
export const forgetToken = () => sessionStorage.removeItem(key);

export function adoptTokenFromAddress() {
  if (!location.hash.startsWith('#token=')) return;
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token');
  history.replaceState(null, '', href('overview'));
  sessionStorage.setItem(key, token);
}

export function signInForm(refusal, signedIn) {
  const submit = ({ token }) => {
    sessionStorage.setItem(key, token.trim());
    signedIn();
  };
  return form({ class: 'card sign-in' }, submit,
    title('Sign in'),
    h('p', { class: 'soft' }, 'Enter a read token: the one that ', h('code', {}, 'auditlake serve'), ' printed, or the value of ',
      h('code', {}, 'AUDITLAKE_READ_TOKEN'), '. This tab keeps it until you close it.'),
    h('label', {}, 'Read token', h('input', { name: 'token', type: 'password', autocomplete: 'off', required: true })),
    refusal && h('p', { class: 'refusal', role: 'alert' }, refusal),
    h('button', { class: 'button primary' }, 'Sign in'));
}
