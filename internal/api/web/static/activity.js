// The activity view: filters above a page of events.

import { h } from './dom.js';
import { filterForm, filtersIn, searchParams } from './filters.js';
import { count, duration } from './format.js';
import { badge, buttonLink, heading, ident, later, notice, table, time } from './parts.js';
import { href } from './route.js';

const pageSize = 50;

export function activity(params, call) {
  const filters = filtersIn(params);
  const cursor = params.cursor || undefined;
  const load = async () => {
    const { events, nextCursor } = await call('audit.activity.search', { ...searchParams(filters), cursor, limit: pageSize });
    return h('section', { class: 'card', 'aria-label': 'Events' }, events.length
      ? [table(columns(filters), events, 'events'), pager(filters, events.length, cursor, nextCursor)]
      : notice('No events match', 'Filters match exactly. Events past the retention are not listed, though the overview counts them.',
        buttonLink('Clear the filters', href('activity'))));
  };
  return h('div', { class: 'stack' },
    heading('Activity', 'Events in the order of recording, newest first. The address of this page can be shared: it holds no token.'),
    filterForm(filters), later(load));
}

// subject says what an event is about: its sort, the filter that it goes by, and that filter's value.
export function subject(event) {
  if (event.kind === 'tool_action') return { sort: 'Tool', field: 'toolName', value: event.toolName };
  if (event.kind === 'message') return { sort: event.direction === 'inbound' ? 'Inbound' : 'Outbound', field: 'channel', value: event.channel };
  return { sort: 'Run' };
}

// originParams chooses an origin, or the records that have none.
export const originParams = (origin) => (origin ? { origin } : { noOrigin: true });

export const reasons = (event) => [event.errorCode, event.reasonCode, event.failureStage].filter(Boolean).join(' · ');

function columns(filters) {
  const narrowing = (field, value) => value && ident(value, href('activity', { ...filters, [field]: value }));
  const what = ({ sort, field, value }) => h('div', { class: 'subject' }, h('span', { class: 'soft' }, sort), narrowing(field, value));
  return [
    { name: 'Time (UTC)', class: 'when', cell: (event) => time(event.occurredAt) },
    { name: 'Event', class: 'what', cell: (event) => what(subject(event)) },
    { name: 'Status', class: 'status', cell: (event) => badge(event.status) },
    { name: 'Reason', class: 'why', cell: (event) => reasons(event) && ident(reasons(event)) },
    { name: 'Duration', class: 'number', cell: (event) => event.durationMs !== undefined && duration(event.durationMs) },
    { name: 'Agent', class: 'agent', cell: (event) => narrowing('agentId', event.agentId) },
    { name: 'Origin', class: 'origin', cell: (event) => narrowing('origin', event.origin) },
    { name: 'Run', class: 'run', cell: ({ runId, origin }) => runId && ident(runId, href('run', { runId, ...originParams(origin) })) },
  ];
}

function pager(filters, shown, cursor, nextCursor) {
  return h('div', { class: 'actions pager' },
    h('span', { class: 'soft' }, `${count(shown)} ${shown === 1 ? 'event' : 'events'}${nextCursor ? ', and there are older ones' : ''}`),
    cursor && buttonLink('Newest', href('activity', filters), 'newest'),
    nextCursor && buttonLink('Older', href('activity', { ...filters, cursor: nextCursor }), 'older'));
}
