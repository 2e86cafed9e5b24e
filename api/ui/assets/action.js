// Buttons that change something.
import { request, session, slowly } from './api.js';
import { h, patch } from './dom.js';
import { refresh } from './live.js';
import { sentence } from './parts.js';

// action returns a button that asks for confirmation and then calls the API. Only admins see it.
// A call that needs input has two functions: fields makes the inputs, and withValues the parts of the call that depend on them.
// nextPage is the URL to go to afterwards, or a function from the answer to that URL.
export function action(label, call) {
  return session.role === 'admin' && h('button', { 'data-key': label, 'aria-label': `${label}: ${call.subject}`, onclick: () => ask(label, call) }, label);
}

function ask(label, call) {
  const failure = h('p.failure', { role: 'alert' });
  const form = h('form.fields', { onsubmit: perform }, call.fields?.());
  const confirm = h(call.harmless ? 'button.primary' : 'button.danger', { id: 'confirm', onclick: () => form.requestSubmit() }, label);
  const dialog = showDialog(`${label}: ${call.subject}`, h('p', call.effect), form, failure,
    h('div.buttons', h('button', { autofocus: true, onclick: () => dialog.close() }, 'Go back'), confirm));

  async function perform(event) {
    event.preventDefault();
    if (confirm.disabled) return;
    confirm.disabled = true;
    const { method, path, body, slow, nextPage } = { ...call, ...call.withValues?.(Object.fromEntries(new FormData(form))) };
    try {
      const response = await request(method, path, { body, signal: slow && slowly() });
      const next = nextPage instanceof Function ? nextPage(await response.json()) : nextPage;
      dialog.close();
      if (next) dispatchEvent(new CustomEvent('go', { detail: next }));
    } catch (error) {
      patch(failure, sentence(error.message), error.transient && ' It may have taken effect anyway.');
      confirm.disabled = false;
    }
    refresh();
  }
}

// unfinishedAction says what has become of the action in the open dialog, now that a request
// with this method has found that the session has ended.
export function unfinishedAction(method) {
  const confirm = document.getElementById('confirm');
  if (!confirm) return '';
  const isUnderWay = confirm.disabled && method === 'GET';
  return `“${document.getElementById('question').textContent}” ${isUnderWay ? 'may not have been' : 'was not'} carried out.`;
}

export function showDialog(title, ...content) {
  const dialog = h('dialog', { 'aria-labelledby': 'question' }, h('h2', { id: 'question' }, title), content);
  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
