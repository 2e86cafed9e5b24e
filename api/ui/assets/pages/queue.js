import { action } from '../action.js';
import { prefix, query, session } from '../api.js';
import { h } from '../dom.js';
import { ago, capital, card, field, heading, pager, projectName, pullLink, pullName, runLink, table, words } from '../parts.js';
import { forceField } from './states.js';

const lists = ['queue', 'outbox', 'set-aside', 'rescued'];

export const queue = (_, cursors) => ({
  title: 'Queue',
  sources: Object.fromEntries(lists.map((name) => [name, `/v1/${name}${query({ cursor: cursors[name], limit: 50 })}`])),
  view: (data) => {
    const list = (name, title, nothing, columns) => card(title, table(data[name]?.items, nothing, columns), pager(data[name], cursors, name));
    const common = { Kind: (item) => capital(item.kind), 'Pull request': (item) => pullLink(item) };
    return [
      heading('Queue', 'Events that have not been handled yet, and what is waiting to be sent to the forges'),
      list('queue', 'Waiting events', 'No event is waiting.', {
        ...common,
        Command: (event) => [words(event.command ?? ''), event.user && ` by ${event.user}`],
        Queued: (event) => ago(event.enqueued),
        Actions: retryOrDrop('queue', 'It is never handled. A command is answered as cancelled.'),
      }),
      list('outbox', 'Outbox', 'Nothing is waiting to be sent.', {
        ...common,
        About: (item) => item.about,
        Created: (item) => ago(item.created),
        Actions: retryOrDrop('outbox', 'It is set aside without being sent, and no longer delays later items.'),
      }),
      list('set-aside', 'Set aside', 'Nothing has been set aside.', {
        ...common,
        Error: (item) => item.error,
        When: (aside) => ago(aside.time),
        Actions: retryOrDrop('set-aside', 'It is deleted permanently.'),
      }),
      data.rescued?.items.length > 0 && list('rescued', 'Rescued state', '', {
        Project: (state) => runLink(state.run, projectName(state)),
        'Pull request': (state) => pullLink(state),
        File: (state) => h('code', state.path),
        When: (state) => ago(state.time),
        Actions: rescueActions,
      }),
    ];
  },
});

const retryOrDrop = (list, effect) => (item) => {
  const [subject, path] = [`${item.kind} for ${pullName(item)}`, `/v1/${list}/${encodeURIComponent(item.id)}`];
  return [
    action('Retry', { subject, method: 'POST', path: `${path}/retry`, harmless: true, effect: 'Atoll tries it again soon.' }),
    action('Drop', { subject, method: 'DELETE', path, effect }),
  ];
};

const rescueActions = (state) => session.role === 'admin' && [
  h('a.button', { href: `${prefix}/v1/rescued/${state.id}/content`, download: `rescued-${state.id}.tfstate` }, 'Download'),
  action('Adopt', {
    subject: state.path, method: 'POST', path: `/v1/rescued/${state.id}/adopt`, slow: true,
    effect: 'It becomes the latest version of a state that the cluster keeps. A project with a backend of its own does not use that state.',
    fields: () => [field('Name of the state', { name: 'name', placeholder: 'By default, the one for this path' }), forceField()],
    withValues: ({ name, force }) => ({ body: { state: name, force: Boolean(force) } }),
  }),
  action('Discard', { subject: state.path, method: 'DELETE', path: `/v1/rescued/${state.id}`, effect: 'This may be the only record of what the apply created. It is deleted permanently.' }),
];
