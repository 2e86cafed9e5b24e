import { query, root } from '../api.js';
import { h } from '../dom.js';
import { ago, badge, below, card, choiceFilter, filters, heading, pager, projectName, table, textFilter } from '../parts.js';

const states = { '': 'Any state', unapplied: 'Unapplied', unmerged: 'Unmerged', drifted: 'Drifted', failed: 'Failed', in_sync: 'In sync', unknown: 'Unknown' };

export const projects = (_, { repo, search = repo, state, cursor }) => ({
  title: 'Projects',
  sources: { list: `/v1/projects${query({ search, state, cursor })}` },
  view: ({ list }) => [
    heading('Projects', 'Whether what is deployed matches what is merged', filters(textFilter('search', 'Repository or project', search), choiceFilter('state', states, state))),
    card('', table(list.items, nothing(list, search || state), {
      Project: (p) => h('a.name', { href: `${root}projects/${p.id}` }, projectName(p)),
      Repository: (p) => p.repo,
      State: (p) => badge(p.state),
      Applied: (p) => p.applied && [ago(p.applied.time), below(p.applied.user)],
      Checked: (p) => ago(p.checked?.time),
    }), pager(list, { search, state, cursor })),
  ],
});

function nothing(list, filtered) {
  if (list.next) return 'None of the projects on this page match.';
  return filtered ? 'No project matches.' : 'No project has been applied, merged or checked yet.';
}
