// The pieces that the views share.

import { fill, h } from './dom.js';
import { toMillisecond, toSecond, words } from './format.js';

export const title = (text) => h('h1', { tabindex: -1 }, text);

export const heading = (text, detail, controls) =>
  h('div', { class: 'heading' }, h('div', {}, title(text), h('p', { class: 'soft' }, detail)), controls);

export const card = (name, detail, ...content) =>
  h('section', { class: 'card', 'aria-label': name }, h('div', { class: 'card-head' }, h('h2', {}, name), h('div', { class: 'soft' }, detail)), content);

export const notice = (headline, advice, action) =>
  h('div', { class: 'notice' }, h('strong', {}, headline), h('p', { class: 'soft' }, advice), action);

export const buttonLink = (text, href, id) => h('a', { class: 'button', href, id }, text);

// ident shows a value that a gateway chose, on one line however long it is.
export const ident = (value, href) => h(href ? 'a' : 'span', { class: 'ident', href, title: value }, value);

export const time = (ms) => h('time', { title: `${toMillisecond(ms)} UTC` }, toSecond(ms));

const tones = new Map(Object.entries({
  succeeded: 'good', allowed: 'good', enforced: 'good',
  failed: 'bad', denied: 'bad', timed_out: 'late', blocked: 'held', ambiguous: 'late',
}));

export const tone = (state) => tones.get(state) ?? 'plain';
export const badge = (state) => h('span', { class: `badge ${tone(state)}` }, words(state));

export const legend = (entries) => h('ul', { class: 'legend' }, entries.map(([colour, text]) => h('li', { class: `key ${colour}` }, text)));

// facts lists [name, value] pairs, but for those without a value.
export const facts = (pairs) =>
  h('dl', { class: 'facts' }, pairs.filter(([, value]) => value).map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))));

// table takes columns of {name, cell(row), class}.
export const table = (columns, rows, style = '') =>
  h('table', { class: style },
    h('thead', {}, h('tr', {}, columns.map((column) => h('th', { scope: 'col', class: column.class }, column.name)))),
    h('tbody', {}, rows.map((row) => h('tr', {}, columns.map((column) => h('td', { class: column.class }, column.cell(row)))))));

// form hands its fields to submit, and is never sent by the browser.
export function form(attributes, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h('form', { ...attributes, onsubmit }, content);
}

// later holds the place of what load will give, and says what to do if that fails.
export function later(load) {
  const place = h('div', { class: 'stack' });
  const attempt = async () => {
    fill(place, h('div', { class: 'loading', role: 'status' }, 'Loading…'));
    try {
      fill(place, await load());
    } catch (problem) {
      const again = problem.passing && h('button', { class: 'button', onclick: attempt }, 'Try again');
      fill(place, h('div', { class: 'problem', role: 'alert' }, notice(problem.message, problem.advice, again)));
    }
  };
  attempt();
  return place;
}

// more is a button that gives way to what load will give.
export const more = (text, load) => h('button', { class: 'button more', onclick: ({ target }) => target.replaceWith(later(load)) }, text);
