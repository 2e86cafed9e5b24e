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
      data.status?.forge_errors && h('section.card.attention', { 'data-key': 'errors' }, h('h2', 'Recent errors from the forge'),
        h('ul.notes', data.status.forge_errors.map((error) => h('li', capital(error))))),
      list('queue', 'Waiting events', 'No event is waiting.', {
        ...common,
        Command: (event) => [words(event.command ?? ''), event.user && ` by ${event.user}`],
        'Waits for': (event) => event.waits_for,
        Queued: (event) => ago(event.enqueued),
        Actions: retryOrDrop('queue'),
      }),
      list('outbox', 'Outbox', 'Nothing is waiting to be sent.', {
        ...common,
        About: (item) => item.about,
        'Waits for': (item) => item.waits_for,
        Created: (item) => ago(item.created),
        Actions: retryOrDrop('outbox'),
      }),
      list('set-aside', 'Set aside', 'Nothing has been set aside.', {
        ...common,
        Error: (item) => item.error,
        When: (aside) => ago(aside.time),
        Actions: retryOrDrop('set-aside'),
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

// dropEffects says, for each list, what dropping an item of some kind, or else any item, does.
const dropEffects = {
  queue: {
    comment: 'The command is never carried out, and is answered as cancelled.',
    grant: 'The pull request has been given a lock that it waited for. It loses that lock and its place in line, and is not planned until someone asks again.',
    any: 'It is never handled. It may be a push or a close, so any apply of this pull request is stopped.',
  },
  outbox: {
    comment: 'It is set aside without being posted. Any plan that it shows cannot be applied until the comment is retried, or the project is planned again.',
    status: 'It is set aside without being sent. The forge keeps the status that it has, which may block the merge.',
    any: 'It is set aside without being carried out.',
  },
  'set-aside': {
    comment: 'It is deleted permanently. Any plan that it shows can then never be applied, and has to be made again.',
    any: 'It is deleted permanently.',
  },
};

const retryOrDrop = (list) => (item) => {
  const [subject, path] = [`${item.kind} for ${pullName(item)}`, `/v1/${list}/${encodeURIComponent(item.id)}`];
  return [
    action('Retry', { subject, method: 'POST', path: `${path}/retry`, harmless: true, effect: 'Atoll tries it again soon.' }),
    action('Drop', { subject, method: 'DELETE', path, effect: dropEffects[list][item.kind] ?? dropEffects[list].any }),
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
  action('Discard', {
    subject: state.path, method: 'DELETE', path: `/v1/rescued/${state.id}`,
    effect: [
      `Run ${state.run} left this state file`, state.repo && ` when it applied ${projectName(state)} of ${pullName(state)}`, ', ', ago(state.time),
      '. It may be the only record of what that apply created, and is deleted permanently.',
    ],
  }),
];
