// The ranges of the overview, and the slots that its charts divide them into.

import { clock, date, dayAndMonth, monthAndYear } from './format.js';

const hour = 3_600_000;
const day = 24 * hour;
const firstMonday = 4 * day;

// A step numbers its slots: index finds the slot of a time, and start is its inverse.
const even = (length, origin = 0) => ({ index: (ms) => Math.floor((ms - origin) / length), start: (index) => origin + index * length });
const monthly = {
  index: (ms) => new Date(ms).getUTCFullYear() * 12 + new Date(ms).getUTCMonth(),
  start: (index) => Date.UTC(Math.floor(index / 12), index % 12),
};

const hours = { bucket: 'hour', describe: (start, end) => `${date(start)}, ${clock(start)}–${clock(end)} UTC` };
const days = { ...even(day), per: 'day', bucket: 'day', tick: dayAndMonth, describe: date };

// A tick marks every so many slots. An open range reaches further back than its slots if the ledger does.
export const ranges = [
  { id: '24h', name: '24 hours', slots: 24, every: 4, ...even(hour), ...hours, per: 'hour', tick: clock },
  { id: '7d', name: '7 days', slots: 28, every: 4, ...even(6 * hour), ...hours, per: '6 hours', tick: dayAndMonth },
  { id: '30d', name: '30 days', slots: 30, every: 5, ...days },
  { id: '90d', name: '90 days', slots: 90, every: 14, ...days },
  {
    id: '1y', name: 'Year', slots: 52, every: 9, ...even(7 * day, firstMonday), per: 'week', bucket: 'week',
    tick: date, describe: (start) => `Week of ${date(start)}`,
  },
  { id: 'all', name: 'All', slots: 12, every: 2, open: true, ...monthly, per: 'month', bucket: 'month', tick: monthAndYear, describe: monthAndYear },
];

export const rangeNamed = (id) => ranges.find((range) => range.id === id) ?? rangeNamed('30d');

export const startOf = (range, now) => range.start(range.index(now) - range.slots + 1);

// slotsOf shares rows of statistics out among the slots up to now. A slot without rows is kept.
export function slotsOf(range, now, rows) {
  const rowsAt = Map.groupBy(rows, (row) => range.index(row.start));
  const first = Math.min(range.index(startOf(range, now)), ...rowsAt.keys());
  const last = range.index(now);
  const every = range.every * Math.ceil((last - first + 1) / (7 * range.every));
  return Array.from({ length: last - first + 1 }, (_, i) => {
    const index = first + i;
    const [start, end] = [range.start(index), range.start(index + 1)];
    return { start, end, rows: rowsAt.get(index) ?? [], name: range.describe(start, end), tick: index % every === 0 && range.tick(start) };
  });
}

export const total = (rows, field, filter = {}) =>
  rows.filter((row) => Object.entries(filter).every(([name, value]) => row[name] === value)).reduce((sum, row) => sum + row[field], 0);
