// Draws a run's events as spans of time.

import { reasons, subject } from './activity.js';
import { roundStep } from './chart.js';
import { h, share, svg } from './dom.js';
import { duration, toMillisecond } from './format.js';
import { badge, ident, table, tone } from './parts.js';

// spansOf joins each end to the start that the ledger paired it with. A span without an end never finished, or has yet to.
export function spansOf(events) {
  const spans = [];
  const starts = new Map(events.map((event) => [event.sequence, event]));
  const taken = new Set(events.map((event) => event.startSequence));
  // An end that was stored in format 1 names no start. As in SQL, it has the latest open one of the same call.
  const open = new Map();
  for (const event of events.toSorted((a, b) => a.occurredAt - b.occurredAt || a.sourceSequence - b.sourceSequence || a.sequence - b.sequence)) {
    const key = JSON.stringify([event.kind, event.origin, event.toolCallId, event.toolName]);
    if (!open.has(key)) open.set(key, []);
    if (event.status === 'started') {
      if (!taken.has(event.sequence)) open.get(key).push(event);
      continue;
    }
    const begun = event.startSequence ? starts.get(event.startSequence) : open.get(key).pop();
    const took = event.durationMs ?? (begun && event.occurredAt - begun.occurredAt);
    const start = begun?.occurredAt ?? Math.max(0, event.occurredAt - (took ?? 0));
    spans.push({ event, status: event.status, start, end: Math.max(start, event.occurredAt), took });
  }
  const unfinished = [...open.values()].flat().map((event) => ({ event, status: 'unfinished', start: event.occurredAt }));
  // A run comes before a call that begins with it.
  const rank = ({ event }) => (event.kind === 'agent_run' ? 0 : 1);
  return spans.concat(unfinished).sort((a, b) => a.start - b.start || rank(a) - rank(b));
}

export function timeline(spans) {
  const origin = spans[0].start;
  const length = Math.max(1, ...spans.map((span) => (span.end ?? span.start) - origin));
  const unit = [3_600_000, 60_000].find((size) => length >= 5 * size) ?? 1;
  const step = unit * roundStep(Math.max(1, length / unit / 6));
  const ticks = Array.from({ length: Math.floor(length / step) + 1 }, (_, i) => i * step);
  const x = (offset) => share(offset, length);

  const axis = svg('svg', { class: 'track ticks', role: 'img', 'aria-label': 'Time since the first event' },
    ticks.map((tick) => svg('text', { x: x(tick), y: 18 }, tick ? duration(tick) : 0)));
  const track = ({ start, end, status }) => svg('svg', { class: `track ${tone(status)}`, role: 'img' },
    svg('title', {}, `Began ${toMillisecond(start)} UTC, ${duration(start - origin)} in`),
    ticks.map((tick) => svg('line', { class: 'rule', x1: x(tick), x2: x(tick), y2: '100%' })),
    end === undefined
      ? svg('line', { class: 'trace open', x1: x(start - origin), x2: '100%', y1: '50%', y2: '50%' })
      : svg('rect', { class: 'mark', x: x(start - origin), width: x(end - start), y: '32%', height: '36%', rx: 2 }),
    // The shortest of spans still shows.
    svg('rect', { class: 'mark', x: x(start - origin), width: 3, y: '32%', height: '36%', rx: 1 }));
  const label = ({ event }) => {
    const { sort, value } = subject(event);
    return h('div', { class: 'subject' }, h('span', { class: 'soft' }, sort), ident(value ?? event.agentId ?? ''));
  };

  return table([
    { name: 'Step', class: 'what', cell: label },
    { name: 'Status', class: 'status', cell: ({ status, event }) => h('span', { title: reasons(event) }, badge(status)) },
    { name: 'Duration', class: 'number', cell: ({ took }) => duration(took) },
    { name: axis, class: 'lane', cell: track },
  ], spans, 'timeline');
}
