// Numbers and times as text. Every time is in UTC.

const numbers = (options) => new Intl.NumberFormat('en', options).format;
const dates = (options) => new Intl.DateTimeFormat('en-GB', { timeZone: 'UTC', ...options }).format;

export const count = numbers();
export const shortCount = numbers({ notation: 'compact', maximumSignificantDigits: 3 });
export const shortPercent = numbers({ style: 'percent', maximumFractionDigits: 2 });
const tenths = numbers({ style: 'percent', minimumFractionDigits: 1, maximumFractionDigits: 1 });
const threeDigits = numbers({ maximumSignificantDigits: 3 });

export const none = '–';

export function percent(rate) {
  if (rate === undefined) return none;
  return rate > 0 && rate < 0.001 ? '<0.1%' : tenths(rate);
}

export function duration(ms) {
  if (ms === undefined) return none;
  const [size, unit] = [[3_600_000, 'h', 7_200_000], [60_000, 'min', 300_000], [1000, 's', 1000]].find(([, , least]) => ms >= least) ?? [1, 'ms'];
  return `${threeDigits(ms / size)} ${unit}`;
}

export const words = (code) => code.replace(/[_-]/g, ' ');

export const dayAndMonth = dates({ day: 'numeric', month: 'short' });
export const monthAndYear = dates({ month: 'short', year: 'numeric' });
export const date = dates({ day: 'numeric', month: 'short', year: 'numeric' });
export const clock = dates({ hour: '2-digit', minute: '2-digit' });

export const toMillisecond = (ms) => new Date(ms).toISOString().slice(0, -1).replace('T', ' ');
export const toSecond = (ms) => toMillisecond(ms).slice(0, 19);
export const toMinute = (ms) => toMillisecond(ms).slice(0, 16);

// parseBound reads a day, minute, second or millisecond, and gives its first or last millisecond, or NaN.
export function parseBound(text, isEnd) {
  const given = text.trim().replace('T', ' ').replace(/Z$/, '');
  if (!/^\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d(\.\d{3})?)?)?$/.test(given)) return NaN;
  const full = given + (isEnd ? '0000-00-00 23:59:59.999' : '0000-00-00 00:00:00.000').slice(given.length);
  const ms = Date.parse(`${full.replace(' ', 'T')}Z`);
  return ms >= 0 && toMillisecond(ms) === full ? ms : NaN;
}
