import { query } from '../api.js';
import { h } from '../dom.js';
import { ago, badge, below, card, choiceFilter, filters, heading, pager, pullLink, pullName, table, textFilter, words } from '../parts.js';

export const pulls = (_, { repo, search = repo, state = 'open', cursor }) => ({
  title: 'Pull requests',
  sources: { list: `/v1/pulls${query({ search, state, cursor, sort: 'activity', order: 'desc', limit: 50 })}` },
  view: ({ list }) => [
    heading('Pull requests', 'Those that are open, or were closed within a week, by their last activity',
      filters(textFilter('search', 'Repository, #5, title or author', search), choiceFilter('state', { open: 'Open', closed: 'Closed or merged' }, state))),
    card('', table(list.items, list.next ? 'None of those on this page match.' : search ? `No ${state} pull request matches.` : `Atoll knows of no ${state} pull request.`, {
      'Pull request': (p) => [h('strong', pullLink(p, p.title || pullName(p))), below(p.title && pullName(p))],
      State: (p) => [badge(p.state), p.job && badge('running'), p.error && badge('failed', 'cannot be planned')],
      Projects: (p) => [Object.entries(p.projects).map(([state, n]) => badge(state, `${n} ${words(state)}`)), below(p.error && h('span.clip', { title: p.error }, p.error))],
      Branch: (p) => h('code', p.branch),
      Author: (p) => p.author,
      Active: (p) => ago(p.updated),
    }, (p) => `${p.host}/${p.repo}/${p.pull}`), pager(list, { search, state, cursor })),
  ],
});
