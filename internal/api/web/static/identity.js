// Shows the answer of audit.run.explain.

import { h } from './dom.js';
import { toMillisecond, words } from './format.js';
import { badge, card, facts, ident, more, notice, time } from './parts.js';
import { href } from './route.js';

const advice = (remediation = []) => remediation.map(({ text }) => text).join(' ');
const codes = (list = []) => list.length > 0 && list.map((code) => ident(code));

export function executionChoice(inspect, first, within, chosen, choose) {
  const { runId } = first.run;
  // A choice changes the address without loading the view again, so that the reader keeps their place.
  const select = (executionId) => (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, '', event.currentTarget.href);
    for (const link of document.querySelectorAll('.executions a')) link.ariaCurrent = link === event.currentTarget ? 'true' : null;
    choose(executionId);
  };
  const page = ({ identity: { candidates = [] }, nextExecutionCursor: executionCursor }) => [
    h('div', { class: 'executions' }, candidates.map(({ executionId, createdAt }) =>
      h('a', { href: href('run', { runId, ...within, executionId }), 'aria-current': executionId === chosen && 'true', onclick: select(executionId) },
        ident(executionId), h('span', { class: 'soft' }, 'Began ', time(createdAt), ' UTC')))),
    executionCursor && more('Show more executions', () => inspect({ runId, executionCursor }).then(page)),
  ];
  return card('Choose an execution', 'Several share this run id. The timeline shows them all; each has its own identity and decisions.', page(first));
}

// described is a sort of thing, with the references that name it.
const described = (sort, ...references) => [h('span', {}, sort), codes(references.filter(Boolean))];

function party(who) {
  if (!who?.principal) return who?.state;
  return described(who.principal.kind, who.principal.displayLabel, who.principal.principalRef);
}

export function identity({ identity: { context, reasonCode, remediation }, coverage }, within) {
  if (!context) return card('Identity', words(reasonCode), notice('No identity to show', advice(remediation)));
  const { ingress, runtimeInstance, lineage } = context;
  return card('Identity', ['Coverage ', badge(coverage.state)], facts([
    ['Invoker', party(context.invoker)],
    ['On behalf of', party(context.representedSubject)],
    ['Sponsor', party(context.sponsor)],
    ['Came in by', described(ingress.kind, ingress.boundary, ingress.sourceRef)],
    ['Agent', ident(context.agentDefinition.definitionRef)],
    ['Runtime', described(runtimeInstance.kind, runtimeInstance.runtimeRef)],
    ['Trust domain', ident(context.trustDomain.domainRef)],
    ['Grants', context.applicableGrants.length ? context.applicableGrants.map((grant) => described(grant.state, grant.grantRef)) : 'none'],
    ['Assurance', codes(context.assurance.map(({ kind, strength }) => `${kind}, ${strength}`))],
    ['Parent run', lineage?.parentRunId && ident(lineage.parentRunId, href('run', { runId: lineage.parentRunId, ...within, executionId: lineage.parentExecutionId }))],
    ['Execution', ident(context.executionId)],
    ['Context', ident(context.contextId)],
    ['Missing evidence', codes(coverage.missingEvidence)],
  ]));
}

export function decisions(inspect, first) {
  const { executionId } = first.run;
  const page = ({ decisionDisplays, nextDecisionCursor: decisionCursor }) => [
    h('ol', { class: 'decisions' }, decisionDisplays.map(decision)),
    decisionCursor && more('Show more decisions', () => inspect({ executionId, decisionCursor }).then(page)),
  ];
  return card('Decisions', 'Times in UTC', first.decisionDisplays.length
    ? page(first)
    : notice('No decisions to show', 'Decisions are shown for an execution that has an identity.'));
}

function decision({ occurredAt, action, decision: { outcome, reasonCode }, enforcement, provenance, remediation }) {
  const summary = provenance.state === 'verified' ? action.summary : 'Its source is not verified, so only its time is shown.';
  return h('li', {},
    h('div', {}, h('strong', {}, words(`${action.family} ${action.operation}`)), badge(outcome), h('time', { class: 'soft' }, toMillisecond(occurredAt).slice(11))),
    h('p', {}, summary, ' ', h('span', { class: 'soft' }, advice(remediation))),
    h('code', { class: 'soft' }, `${reasonCode} · ${enforcement.coverageState}`));
}
