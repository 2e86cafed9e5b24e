// A plan that has no pull request: a repair, a check for drift, or one from the API.
import { action } from '../action.js';
import { root } from '../api.js';
import { h } from '../dom.js';
import { logView } from '../log.js';
import { badge, below, card, changes, heading, projectName, prose, runBadge, runLink, sentence, table } from '../parts.js';

export const planPage = (plan) => `${root}plans/${plan.id}`;

export function plan([id]) {
  const log = latestLog();
  return {
    title: `Plan ${id}`,
    sources: { plan: `/v1/plans/${id}` },
    fixture: log.mount,
    view: ({ plan }) => {
      const [only] = plan.projects.length === 1 ? plan.projects : [];
      log.show((only?.apply ?? only?.plan)?.id);
      return [
        heading([`Plan ${id} `, badge(plan.state)], [`${plan.repo} at `, plan.ref && [h('code', plan.ref), ' '], h('code', plan.commit.slice(0, 7))], buttons(plan)),
        card('', notes(plan), table(plan.projects, plan.state === 'planning' ? 'Finding the projects…' : 'It has no project.', {
          Project: (p) => [projectName(p), p.error && below(prose(sentence(p.error)))],
          Plan: (p) => p.plan && runLink(p.plan.id, runBadge(p.plan)),
          Changes: (p) => changes(p.plan?.summary),
          Apply: (p) => p.apply && runLink(p.apply.id, runBadge(p.apply)),
        }, (p) => JSON.stringify([p.dir, p.workspace, p.project]))),
      ];
    },
  };
}

// latestLog holds the log of the run that it was last told to show.
function latestLog() {
  const holder = h('div');
  let page, shown, showing;
  return {
    mount(signal) {
      page = signal;
      return holder;
    },
    show(run) {
      if (run === shown) return;
      showing?.abort();
      [shown, showing] = [run, new AbortController()];
      holder.replaceChildren(run ? logView(run, AbortSignal.any([page, showing.signal])) : '');
    },
  };
}

function notes(plan) {
  const lines = [
    plan.error && prose(sentence(plan.error)),
    plan.kept_until && `It keeps its locks, and can be applied, until ${new Date(plan.kept_until).toLocaleString()}.`,
  ].filter(Boolean);
  return lines.length > 0 && h('ul.notes', lines.map((line) => h('li', line)));
}

const buttons = ({ id, kept_until }) => kept_until && [
  action('Apply', { subject: `plan ${id}`, method: 'POST', path: `/v1/plans/${id}/apply`, effect: 'Terraform makes the changes that the plan shows.' }),
  action('Discard', { subject: `plan ${id}`, method: 'DELETE', path: `/v1/plans/${id}`, harmless: true, effect: 'The plan is deleted, and its locks are freed.' }),
];
