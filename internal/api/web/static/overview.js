// The overview: totals and trends, above the rankings.

import { barChart, rateChart } from './chart.js';
import { h } from './dom.js';
import { count, percent, shortCount, shortPercent, toMinute } from './format.js';
import { buttonLink, card, heading, later, legend, notice } from './parts.js';
import { rangeNamed, ranges, slotsOf, startOf, total } from './ranges.js';
import { expiredNote, rankings } from './rankings.js';
import { href } from './route.js';

const kinds = [
  { kind: 'agent_run', name: 'Runs', colour: 'runs' },
  { kind: 'tool_action', name: 'Tool calls', colour: 'tools' },
  { kind: 'message', name: 'Messages', colour: 'messages' },
];

export function overview(params, call) {
  const range = rangeNamed(params.range);
  const now = Date.now();
  const after = range.open ? undefined : startOf(range, now);
  const choices = h('div', { class: 'choices', role: 'group', 'aria-label': 'Range' }, ranges.map(({ id, name }) =>
    h('a', { id: `range-${id}`, href: href('overview', { range: id }), 'aria-current': id === range.id && 'true' }, name)));

  const load = async () => {
    const { rows, retainedFrom } = await call('audit.stats', { after, bucket: range.bucket, groupBy: ['kind', 'status'] });
    if (!rows.length) return h('div', { class: 'card' }, nothingRecorded(range));
    const slots = slotsOf(range, now, rows).map((slot) => ({ ...slot, expired: slot.end <= retainedFrom }));
    const retained = slots.filter((slot) => !slot.expired).flatMap((slot) => slot.rows);
    return [
      totals(rows, retained, after),
      h('div', { class: 'pair' }, activityChart(range, slots, retainedFrom), failureChart(range, slots, retainedFrom)),
      slots.some((slot) => slot.start < retainedFrom && slot.rows.length) && h('p', { class: 'soft footnote' },
        `Events before ${toMinute(retainedFrom)} UTC have expired, and only their counts are kept. They are drawn paler, and links lead to later events only.`),
      later(() => rankings(call, after, retainedFrom)),
    ];
  };
  return h('div', { class: 'stack' }, heading('Overview', range.open ? 'Everything recorded, in UTC' : `Since ${toMinute(after)} UTC`, choices), later(load));
}

function nothingRecorded(range) {
  return range.open
    ? notice('This ledger is empty', 'Add records with auditlake follow, auditlake ingest or the Go writer, then load this page again.')
    : notice('Nothing was recorded in this range', 'Look further back, or check that a gateway is writing to this ledger.',
      buttonLink('Show all time', href('overview', { range: 'all' })));
}

function failureRate(rows, filter) {
  const finished = total(rows, 'finished', filter);
  return finished ? total(rows, 'failed', filter) / finished : undefined;
}

// The activity view takes one status, so a figure of failures leads to time-outs only if nothing else failed.
const failureStatus = (rows) => ['failed', 'timed_out'].find((status) => total(rows, 'count', { status }));

function totals(rows, retained, after) {
  const tile = (name, colour, value, detail, filter) =>
    h(filter ? 'a' : 'div', { class: 'card tile', href: filter && href('activity', { ...filter, after: after && toMinute(after) }) },
      h('span', { class: `key ${colour}` }, name), h('strong', {}, value), h('span', { class: 'soft' }, detail));
  const status = failureStatus(retained);
  const counted = (filter) => count(total(rows, 'count', filter));
  return h('div', { class: 'tiles' },
    kinds.map(({ kind, name, colour }) => {
      const finished = total(rows, 'finished', { kind });
      const detail = finished ? `${percent(failureRate(rows, { kind }))} failed` : 'None recorded';
      return tile(name, colour, count(finished), detail, total(retained, 'count', { kind }) > 0 && { kind });
    }),
    tile('Failure rate', 'bad', percent(failureRate(rows)), `${counted({ status: 'failed' })} failed, ${counted({ status: 'timed_out' })} timed out`, status && { status }));
}

// point adds to a slot where a click on it leads. A filter that is absent means that there is nothing to list.
function point(slot, retainedFrom, filter, what) {
  if (slot.expired && slot.rows.length) return { ...slot, note: expiredNote };
  if (!filter) return { ...slot, note: `No ${what}.` };
  return {
    ...slot,
    href: href('activity', { ...filter, after: toMinute(slot.start), before: toMinute(slot.end - 1) }),
    note: slot.start < retainedFrom ? `Select to list the ${what} that have not expired.` : `Select to list the ${what}.`,
  };
}

function activityChart(range, slots, retainedFrom) {
  const points = slots.map((slot) => {
    const values = kinds.map(({ kind }) => total(slot.rows, 'finished', { kind }));
    const details = kinds.map(({ name, colour }, i) => [colour, name, count(values[i])]);
    return { ...point(slot, retainedFrom, slot.rows.length > 0 && {}, 'events'), values, details };
  });
  const name = `Activity per ${range.per}`;
  return card(name, legend(kinds.map((kind) => [kind.colour, kind.name])), barChart(name, points, kinds.map((kind) => kind.colour), shortCount));
}

function failureChart(range, slots, retainedFrom) {
  const points = slots.map((slot) => {
    const [rate, status] = [failureRate(slot.rows), failureStatus(slot.rows)];
    const details = [
      ['bad', 'Failure rate', percent(rate)],
      ['', 'Failed', count(total(slot.rows, 'count', { status: 'failed' }))],
      ['', 'Timed out', count(total(slot.rows, 'count', { status: 'timed_out' }))],
      ['', 'Finished', count(total(slot.rows, 'finished'))],
    ];
    return { ...point(slot, retainedFrom, status && { status }, 'failures'), rate, details };
  });
  const name = `Failure rate per ${range.per}`;
  return card(name, 'Failed or timed out, of all that finished', rateChart(name, points, shortPercent));
}
