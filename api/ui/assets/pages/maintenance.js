import { action } from '../action.js';
import { h } from '../dom.js';
import { ago, badge, card, duration, heading, table } from '../parts.js';

export const maintenance = () => ({
  title: 'Maintenance',
  sources: { all: '/v1/maintenance' },
  view: ({ all }) => [
    heading('Maintenance', 'Machines restart in turn, so that no restart loses the quorum or interrupts an apply'),
    card('Under way', table(all.slots, 'No machine has asked for a slot.', {
      Machine: (slot) => h('strong', slot.machine),
      Phase: (slot) => [badge(slot.phase === 'waiting' ? 'waiting' : 'running', slot.phase), slot.halted && badge('halted')],
      Group: (slot) => slot.group,
      Holder: (slot) => slot.holder,
      Note: (slot) => [slot.note, slot.output && h('pre', slot.output)],
      Since: (slot) => ago(slot.since),
      Actions: (slot) => action('Abort', {
        subject: slot.machine, method: 'POST', path: '/v1/maintenance/abort', body: { machine: slot.machine, slot: slot.id },
        effect: 'The slot is given up, and the next machine may go down. Its after steps still run.',
      }),
    })),
    card('Groups', table(all.groups ?? [], 'There are no groups.', {
      Group: (group) => h('strong', group.name),
      State: (group) => badge(group.halted ? 'halted' : group.open ? 'open' : 'closed'),
      Window: (group) => group.window,
      'At once': (group) => group.slots,
      'Settle time': (group) => duration(group.settle_seconds * 1000),
    }, (group) => group.name)),
    card('Ended', table(all.ended.slice(-50).reverse(), 'No slot has ended yet.', {
      Machine: (slot) => h('strong', slot.machine),
      Outcome: (slot) => badge(slot.outcome),
      Group: (slot) => slot.group,
      Holder: (slot) => slot.holder,
      Remarks: (slot) => slot.remarks?.join('; '),
      When: (slot) => ago(slot.since),
    })),
  ],
});
