// The run view: a timeline, and the identity and decisions of one execution.

import { originParams } from './activity.js';
import { fill, h } from './dom.js';
import { count, duration } from './format.js';
import { decisions, executionChoice, identity } from './identity.js';
import { badge, buttonLink, card, facts, form, heading, ident, later, notice, time } from './parts.js';
import { go, href } from './route.js';
import { Problem } from './rpc.js';
import { spansOf, timeline } from './timeline.js';

const mostEvents = 2000;

export function run({ runId, executionId, origin, noOrigin }, call) {
  const lookUp = form({ class: 'look-up' }, (values) => go(href('run', { runId: values.runId.trim() })),
    h('input', { name: 'runId', 'aria-label': 'Run id', placeholder: 'Run id', required: true, spellcheck: 'false', autocapitalize: 'off' }),
    h('button', { class: 'button' }, 'Open'));
  if (!runId) {
    return h('div', { class: 'stack' }, heading('Run', 'What one run did, who it was for, and what was decided', lookUp),
      h('div', { class: 'card' }, notice('Choose a run', 'Enter its id above, or pick one from the activity.',
        buttonLink('List failed runs', href('activity', { kind: 'agent_run', status: 'failed' })))));
  }
  // An id means something only within its origin. Unless the address names one, the inspection says which has it.
  const chosen = origin || noOrigin ? originParams(origin) : undefined;
  const load = async () => {
    const first = call('audit.run.explain', { runId, ...chosen });
    const { origins, origin: found, run: { status } = {} } = chosen ? {} : await first.catch((problem) => problem);
    if (origins) return originChoice(runId, executionId, origins);
    const within = status === 'known' ? originParams(found) : chosen;
    // The two load apart, so that either is shown if the other is refused.
    const answers = [first];
    return [later(() => story(call, runId, within)), later(() => inspection(call, runId, executionId, within, answers.pop()))];
  };
  return h('div', { class: 'stack' }, heading('Run', h('code', { class: 'run-id' }, runId), lookUp), later(load));
}

function originChoice(runId, executionId, origins) {
  return card('Choose an origin', 'Several gateways have a run with this id.', h('div', { class: 'executions origins' },
    origins.map((origin) => h('a', { href: href('run', { runId, ...originParams(origin), executionId }) }, origin ? ident(origin) : 'No origin'))));
}

async function story(call, runId, { origin, noOrigin } = {}) {
  const events = [];
  let cursor;
  do {
    const page = await call('audit.activity.search', { runId, origin, cursor, limit: 500 });
    events.push(...page.events.filter((event) => !noOrigin || !event.origin));
    cursor = page.nextCursor;
  } while (cursor && events.length < mostEvents);
  if (!events.length) {
    return card('Timeline', '', notice('No events have this run id', 'Check the id. If the run is older than the retention, its events have expired.'));
  }
  const spans = spansOf(events);
  const all = h('a', { href: href('activity', { runId, origin }) }, cursor ? `Only the newest ${count(events.length)} events are drawn. List them all` : 'List its events');
  return [h('div', { class: 'card' }, summary(spans, events, origin)), card('Timeline', all, timeline(spans))];
}

function summary(spans, events, origin) {
  const last = spans.findLast((span) => span.event.kind === 'agent_run');
  const tools = spans.filter((span) => span.event.kind === 'tool_action');
  const filter = (field) => {
    const value = events.find((event) => event[field])?.[field];
    return value && ident(value, href('activity', { origin, [field]: value }));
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

// first is the answer about the run, unless this is a second try.
async function inspection(call, runId, executionId, within, first) {
  const inspect = (params) => call('audit.run.explain', { ...params, ...within });
  const details = (result) => h('div', { class: 'pair top' }, identity(result, within), decisions(inspect, result));
  const detailsOf = (id) => later(async () => {
    const result = await inspect({ executionId: id });
    if ((result.run.runId ?? runId) !== runId) throw new Problem('That execution belongs to another run.', 'Check the link that led here.');
    return details(result);
  });
  const ofRun = await (first ?? inspect({ runId }));
  if (ofRun.identity.state !== 'ambiguous') return executionId ? detailsOf(executionId) : details(ofRun);
  const place = h('div', {}, executionId && detailsOf(executionId));
  return [executionChoice(inspect, ofRun, within, executionId, (id) => fill(place, detailsOf(id))), place];
}
