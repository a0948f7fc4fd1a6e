// The filters of the activity view: their form, and the parameters that they make.

import { h } from './dom.js';
import { parseBound } from './format.js';
import { buttonLink, form } from './parts.js';
import { go, href, withoutBlanks } from './route.js';
import { Problem } from './rpc.js';

const errorCodes = [
  'run_failed', 'run_cancelled', 'run_timed_out', 'run_blocked',
  'tool_failed', 'tool_cancelled', 'tool_timed_out', 'tool_blocked', 'tool_outcome_unknown',
  'message_processing_failed', 'message_delivery_failed', 'message_delivery_partial_failure',
];

const usual = [
  { name: 'kind', label: 'Kind', choices: ['agent_run', 'tool_action', 'message'] },
  { name: 'status', label: 'Status', choices: ['started', 'succeeded', 'failed', 'cancelled', 'timed_out', 'blocked', 'unknown'] },
  { name: 'agentId', label: 'Agent' },
  { name: 'toolName', label: 'Tool' },
  { name: 'after', label: 'From (UTC)', isTime: true },
  { name: 'before', label: 'To (UTC)', isTime: true },
];

const further = [
  { name: 'errorCode', label: 'Error code', choices: errorCodes },
  { name: 'origin', label: 'Origin' },
  { name: 'runId', label: 'Run' },
  { name: 'sessionKey', label: 'Session key' },
  { name: 'channel', label: 'Channel' },
  { name: 'direction', label: 'Direction', choices: ['inbound', 'outbound'] },
];

const fields = [...usual, ...further];

// filtersIn keeps those of an address's parameters that are filters.
export const filtersIn = (params) => withoutBlanks(Object.fromEntries(fields.map(({ name }) => [name, params[name]])));

export function searchParams(filters) {
  const params = { ...filters };
  for (const { name, label } of fields.filter((field) => field.isTime && filters[field.name])) {
    params[name] = parseBound(filters[name], name === 'before');
    if (Number.isNaN(params[name])) throw new Problem(`${label} is not a time.`, 'Write it as 2027-01-31, or 2027-01-31 14:30.');
  }
  return params;
}

function control({ name, label, choices, isTime }, value) {
  const id = `filter-${name}`;
  return h('label', {}, label, choices
    ? h('select', { id, name }, h('option', { value: '' }, 'Any'), choices.map((choice) => h('option', { selected: choice === value }, choice)))
    : h('input', { id, name, value, placeholder: isTime ? 'YYYY-MM-DD hh:mm' : 'Any', spellcheck: 'false', autocapitalize: 'off' }));
}

export function filterForm(filters) {
  const controls = (group) => h('div', { class: 'fields' }, group.map((field) => control(field, filters[field.name])));
  return form({ class: 'card filters', 'aria-label': 'Filters' }, (values) => go(href('activity', values)),
    controls(usual),
    h('details', { open: further.some(({ name }) => filters[name]) }, h('summary', {}, 'More filters'), controls(further)),
    h('div', { class: 'actions' }, buttonLink('Clear', href('activity'), 'clear'), h('button', { id: 'apply', class: 'button primary' }, 'Apply')));
}
