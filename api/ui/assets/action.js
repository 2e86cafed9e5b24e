// Buttons that change something.
import { request, session } from './api.js';
import { h, patch } from './dom.js';
import { refresh } from './live.js';
import { sentence } from './parts.js';

// action returns a button that asks for confirmation and then calls the API. Only admins see it.
export function action(label, call) {
  return session.role === 'admin' && h('button', { 'data-key': label, 'aria-label': `${label}: ${call.subject}`, onclick: () => ask(label, call) }, label);
}

function ask(label, { subject, effect, method, path, body, harmless }) {
  const failure = h('p.failure', { role: 'alert' });
  const confirm = h(harmless ? 'button.primary' : 'button.danger', { id: 'confirm', onclick: perform }, label);
  const dialog = h('dialog', { 'aria-labelledby': 'question' },
    h('h2', { id: 'question' }, `${label}: ${subject}`), h('p', effect), failure,
    h('div.buttons', h('button', { autofocus: true, onclick: () => dialog.close() }, 'Go back'), confirm));

  async function perform() {
    confirm.disabled = true;
    try {
      await request(method, path, { body });
      dialog.close();
    } catch (error) {
      patch(failure, sentence(error.message), error.transient && ' It may have taken effect anyway.');
      confirm.disabled = false;
    }
    refresh();
  }

  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
