import { action } from '../action.js';
import { h } from '../dom.js';
import { ago, badge, card, changes, fact, field, heading, projectName, pullLink, runLink, table } from '../parts.js';
import { planPage } from './plan.js';

export const project = ([id]) => ({
  title: 'Project',
  sources: { p: `/v1/projects/${encodeURIComponent(id)}` },
  view: ({ p }) => [
    heading([projectName(p), ' ', badge(p.state)], p.repo, check(p), repair(p)),
    h('section.card', h('dl.facts', facts(p)), h('ul.notes', h('li', meaning(p)))),
    card('History', table(p.history?.toReversed() ?? [], 'Nothing has happened to it yet.', {
      Event: (e) => badge(e.action),
      Through: (e) => through(p, e),
      Commit: (e) => e.commit && h('code', e.commit.slice(0, 7)),
      By: (e) => e.user,
      Run: (e) => runLink(e.run, e.run && `Run ${e.run}`),
      Changes: counts,
      Time: (e) => ago(e.time),
    }, (e) => `${e.time} ${e.action}`)),
  ],
});

const through = (p, { pull }) => (pull > 0 ? pullLink({ ...p, pull }, `#${pull}`) : pull < 0 && h('a', { href: planPage({ id: -pull }) }, `Plan ${-pull}`));
const counts = (e) => e.action !== 'check_failed' && changes(e.summary);

const facts = (p) => [
  fact('Directory', p.dir), fact('Workspace', p.workspace), fact('Branch', p.branch),
  fact('Last applied', p.applied ? [ago(p.applied.time), ' ', h('code', p.applied.commit?.slice(0, 7))] : 'never'),
  fact('Last checked', p.checked ? [runLink(p.checked.run, ago(p.checked.time)), ' ', counts(p.checked)] : 'never'),
];

function meaning(p) {
  if (p.unapplied) return [through(p, p.unapplied), ' is merged, and has not been applied in full.'];
  if (p.unmerged) return [through(p, p.unmerged), ' has been applied, and is not merged.'];
  return {
    failed: 'Its last apply or its last check has failed.',
    drifted: 'Its last check found changes that no pull request explains.',
    in_sync: 'What is deployed matches its branch.',
  }[p.state] ?? 'It has not been compared with its branch yet.';
}

const check = (p) => action('Check now', {
  subject: p.repo, method: 'POST', path: '/v1/drift-checks', body: { host: p.host, repo: p.repo }, harmless: true, slow: true, nextPage: planPage,
  effect: 'Every project of the repository is planned. The check takes no lock, and changes nothing.',
});

const keepMinutes = 30;

const repair = (p) => action('Plan repair', {
  subject: projectName(p), method: 'POST', path: '/v1/plans', harmless: true, slow: true, nextPage: planPage,
  effect: `The project is planned at the head of the branch, and stays locked for ${keepMinutes} minutes. Nothing is applied until you have seen the plan and said so.`,
  fields: () => field('Branch', { name: 'ref', value: p.branch, required: true }),
  withValues: ({ ref }) => ({
    body: { host: p.host, repo: p.repo, ref, keep_seconds: keepMinutes * 60, projects: [p.project ? { project: p.project } : { dir: p.dir, workspace: p.workspace }] },
  }),
});
