// The overview's tables of tools, agents and channels.

import { meter } from './chart.js';
import { h } from './dom.js';
import { count, duration, percent, toMinute } from './format.js';
import { card, ident, legend, more, notice, table, tone } from './parts.js';
import { href } from './route.js';

export const expiredNote = 'These events have expired. Only their counts are kept.';

const shown = 6;

export async function rankings(call, after, retainedFrom) {
  const breakdown = (filter, dimension) => groups(call, { filter, dimension, after, retainedFrom });
  const [tools, agents, channels] = await Promise.all([
    breakdown({ kind: 'tool_action' }, 'toolName'),
    breakdown({ kind: 'agent_run' }, 'agentId'),
    breakdown({ direction: 'outbound' }, 'channel'),
  ]);
  return h('div', { class: 'pair' }, failingTools(tools), slowTools(tools), busyAgents(agents), deliveries(channels));
}

// groups gives the figures of each value of a dimension, and link(status), the address of those events if any are retained.
async function groups(call, { filter, dimension, after, retainedFrom }) {
  const rowsOf = async (from, ...groupBy) => (await call('audit.stats', { ...filter, after: from, groupBy })).rows;
  const byValue = (rows) => Map.groupBy(rows, (row) => row[dimension]);
  const [rows, statuses, recent] = await Promise.all([
    rowsOf(after, dimension),
    rowsOf(after, dimension, 'status').then(byValue),
    after >= retainedFrom ? undefined : rowsOf(retainedFrom, dimension, 'status').then(byValue),
  ]);
  return rows.filter((row) => row.finished).map((row) => {
    const name = row[dimension] ?? '';
    const retained = (recent ?? statuses).get(row[dimension]) ?? [];
    return {
      ...row,
      name,
      countOf: (status) => statuses.get(row[dimension])?.find((part) => part.status === status)?.count ?? 0,
      link: (status) => retained.some((part) => !status || part.status === status)
        && href('activity', { ...filter, [dimension]: name, status, after: after && toMinute(after) }),
    };
  });
}

function figure(value, address) {
  if (!value) return h('span', { class: 'soft' }, 0);
  return address ? h('a', { href: address }, count(value)) : h('span', { class: 'soft', title: expiredNote }, count(value));
}

const named = (name) => ({ name, class: 'name', cell: (group) => ident(group.name, group.link()) });
const number = (name, cell) => ({ name, class: 'number', cell });
const finished = (name) => number(name, (group) => figure(group.finished, group.link()));
const ended = (name, status) => number(name, (group) => figure(group.countOf(status), group.link(status)));
const bar = (parts, most) => ({ name: '', class: 'bar', cell: (group) => meter(parts(group), most(group)) });
const endings = (statuses) => (group) => statuses.map((status) => [tone(status), group.countOf(status)]);

// ranking shows the groups that score most, and the rest on request.
function ranking(all, score, columns, empty) {
  const ranked = all.filter((group) => score(group) !== undefined).sort((a, b) => score(b) - score(a));
  if (!ranked.length) return empty;
  const tableOf = (rows) => table(columns(score(ranked[0])), rows);
  const first = tableOf(ranked.slice(0, shown));
  const showAll = () => {
    first.remove();
    return tableOf(ranked);
  };
  return [first, ranked.length > shown && more(`Show all ${count(ranked.length)}`, showAll)];
}

function failingTools(tools) {
  const columns = (most) => [
    named('Tool'), bar(endings(['failed', 'timed_out']), () => most),
    ended('Failed', 'failed'), ended('Timed out', 'timed_out'), number('Rate', (tool) => percent(tool.failureRate)),
  ];
  return card('Most failing tools', legend([['bad', 'Failed'], ['late', 'Timed out']]),
    ranking(tools, (tool) => tool.failed || undefined, columns, notice('No tool failed', 'No call in this range failed or timed out.')));
}

function slowTools(tools) {
  const columns = (most) => [
    named('Tool'), bar((tool) => [['runs', tool.p50Ms], ['messages', tool.p95Ms - tool.p50Ms]], () => most),
    number('p50', (tool) => duration(tool.p50Ms)), number('p95', (tool) => duration(tool.p95Ms)), finished('Calls'),
  ];
  return card('Slowest tools', legend([['runs', 'Median'], ['messages', '95th percentile']]),
    ranking(tools, (tool) => tool.p95Ms, columns, notice('No tool call was timed', 'A call has a duration once its start and its end are recorded.')));
}

function busyAgents(agents) {
  const columns = (most) => [
    named('Agent'), bar((agent) => [['runs', agent.finished]], () => most),
    finished('Runs'), ended('Failed', 'failed'), number('p95', (agent) => duration(agent.p95Ms)),
  ];
  return card('Agents', 'By finished runs',
    ranking(agents, (agent) => agent.finished, columns, notice('No run finished', 'Agents are listed here once a run of theirs ends.')));
}

function deliveries(channels) {
  const outcomes = [['Sent', 'succeeded'], ['Failed', 'failed'], ['Blocked', 'blocked'], ['Unknown', 'unknown']];
  const columns = () => [
    named('Channel'), bar(endings(outcomes.map(([, status]) => status)), (channel) => channel.finished),
    ...outcomes.map(([name, status]) => ended(name, status)),
  ];
  return card('Deliveries', legend(outcomes.map(([name, status]) => [tone(status), name])),
    ranking(channels, (channel) => channel.finished, columns,
      notice('No outbound messages', 'Messages are left out unless the gateway’s messages setting is direct or all.')));
}
