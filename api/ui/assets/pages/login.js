import { query, request, root, session } from '../api.js';
import { h, patch } from '../dom.js';
import { sentence } from '../parts.js';

// The server names why an OIDC login failed in the URL's fragment.
const failures = {
  '#login-unreachable': 'The identity provider cannot be reached. Try again, or use a token.',
  '#login-expired': 'That login took too long, or began in another browser. Try again.',
  '#login-no-group': 'Your account is in none of the groups that may use Atoll.',
  '#login-failed': 'The identity provider did not confirm the login. The server’s log has the cause.',
};

// login is shown in place of the requested page, so the URL does not change.
export function login(done, why) {
  const failure = h('p.failure', { role: 'alert' }, why || failures[location.hash]);
  const page = location.pathname.slice(root.length) + location.search;
  history.replaceState(null, '', root + page);

  async function onsubmit(event) {
    event.preventDefault();
    patch(failure);
    try {
      const response = await request('POST', '/login', { body: Object.fromEntries(new FormData(event.target)) });
      Object.assign(session, await response.json());
      done();
    } catch (error) {
      patch(failure, sentence(error.message));
    }
  }

  const field = (label, name, type, autocomplete) => h('label', label, h('input', { name, type, autocomplete, required: true, autocapitalize: 'none' }));
  const ways = [
    session.oidc && ((look) => h(`a.button${look}`, { id: 'oidc', href: session.oidc + query({ page }) }, 'Log in with single sign-on')),
    session.password && ((look) => h('form', { onsubmit },
      field('Name', 'user', 'text', 'username'), field('Password', 'password', 'password', 'current-password'), h(`button${look}`, 'Log in'))),
    (look) => h('form', { onsubmit }, field('Token or API secret', 'token', 'password', 'off'), h(`button${look}`, 'Log in with a token')),
  ].filter(Boolean);
  return h('section.card.login',
    h('h1.brand', h('img', { src: `${root}assets/atoll.svg`, alt: '' }), 'Atoll'), failure,
    ways.map((way, i) => (i ? [h('div.or', 'or'), way('')] : way('.primary'))));
}
