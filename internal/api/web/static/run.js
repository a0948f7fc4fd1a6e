// The run view: a timeline, and the identity and decisions of one execution.

import { fill, h } from './dom.js';
import { count, duration } from './format.js';
import { decisions, executionChoice, identity } from './identity.js';
import { badge, buttonLink, card, facts, form, heading, ident, later, notice, time } from './parts.js';
import { go, href } from './route.js';
import { Problem } from './rpc.js';
import { spansOf, timeline } from './timeline.js';

const mostEvents = 2000;

export function run({ runId, executionId }, call) {
  const lookUp = form({ class: 'look-up' }, (values) => go(href('run', { runId: values.runId.trim() })),
    h('input', { name: 'runId', 'aria-label': 'Run id', placeholder: 'Run id', required: true, spellcheck: 'false', autocapitalize: 'off' }),
    h('button', { class: 'button' }, 'Open'));
  if (!runId) {
    return h('div', { class: 'stack' }, heading('Run', 'What one run did, who it was for, and what was decided', lookUp),
      h('div', { class: 'card' }, notice('Choose a run', 'Enter its id above, or pick one from the activity.',
        buttonLink('List failed runs', href('activity', { kind: 'agent_run', status: 'failed' })))));
  }
  // The two load apart, so that either is shown if the other is refused.
  return h('div', { class: 'stack' }, heading('Run', h('code', { class: 'run-id' }, runId), lookUp),
    later(() => story(call, runId)), later(() => inspection(call, runId, executionId)));
}

async function story(call, runId) {
  const events = [];
  let cursor;
  do {
    const page = await call('audit.activity.search', { runId, cursor, limit: 500 });
    events.push(...page.events);
    cursor = page.nextCursor;
  } while (cursor && events.length < mostEvents);
  if (!events.length) {
    return card('Timeline', '', notice('No events have this run id', 'Check the id. If the run is older than the retention, its events have expired.'));
  }
  const spans = spansOf(events);
  const all = h('a', { href: href('activity', { runId }) }, cursor ? `Only the newest ${count(events.length)} events are drawn. List them all` : 'List its events');
  return [h('div', { class: 'card' }, summary(spans, events)), card('Timeline', all, timeline(spans))];
}

function summary(spans, events) {
  const last = spans.findLast((span) => span.event.kind === 'agent_run');
  const tools = spans.filter((span) => span.event.kind === 'tool_action');
  const filter = (field) => {
    const value = events.find((event) => event[field])?.[field];
    return value && ident(value, href('activity', { [field]: value }));
  };
  return facts([
    ['Status', last && badge(last.status)],
    ['Began (UTC)', time(spans[0].start)],
    ['Duration', last && duration(last.took)],
    ['Tool calls', count(tools.length)],
    ['Agent', filter('agentId')],
    ['Origin', filter('origin')],
    ['Session', filter('sessionKey')],
  ]);
}

async function inspection(call, runId, executionId) {
  const inspect = (params) => call('audit.run.inspect', params);
  const details = (result) => h('div', { class: 'pair top' }, identity(result), decisions(inspect, result));
  const detailsOf = (id) => later(async () => {
    const result = await inspect({ executionId: id });
    if ((result.run.runId ?? runId) !== runId) throw new Problem('That execution belongs to another run.', 'Check the link that led here.');
    return details(result);
  });
  const ofRun = await inspect({ runId });
  if (ofRun.identity.state !== 'ambiguous') return executionId ? detailsOf(executionId) : details(ofRun);
  const place = h('div', {}, executionId && detailsOf(executionId));
  return [executionChoice(inspect, ofRun, executionId, (id) => fill(place, detailsOf(id))), place];
}
