// A chart over time: axes, marks, and one target per slot for the pointer and the keyboard.

import { fill, h, share, svg } from './dom.js';

const height = 168;

// roundStep is the least of 1, 2 and 5 times a power of ten that is at least the given step.
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((times) => times * power).find((step) => step >= least);
}

// A point is {name, tick, href, note, details: [colour, name, value][]}, with the values that its marks draw.
function chart(name, points, axis, marks) {
  const step = roundStep(Math.max(axis.most / 4, axis.leastStep));
  const steps = Math.max(1, Math.ceil(axis.most / step));
  const y = (value) => height * (1 - value / (steps * step));
  const x = (slots) => share(slots, points.length);
  const levels = Array.from({ length: steps + 1 }, (_, i) => i * step);
  const tip = h('div', { class: 'tip', hidden: true, 'aria-hidden': 'true' });
  const hide = () => { tip.hidden = true; };

  const targets = points.map((point, i) => {
    const show = () => showTip(tip, point, (i + 0.5) / points.length);
    const details = point.details.map(([, what, value]) => `${what} ${value}`);
    return svg(point.href ? 'a' : 'g', {
      class: 'slot', href: point.href, role: point.href ? undefined : 'img', tabindex: i === points.length - 1 ? 0 : -1,
      'aria-label': [point.name, ...details, point.note].join(', '),
      onpointerenter: show, onfocus: show, onpointerleave: hide, onblur: hide,
    }, svg('rect', { x: x(i), width: x(1), height }));
  });

  return h('div', { class: 'chart', role: 'group', 'aria-label': `${name}. The arrow keys move through time.`, onkeydown: (event) => move(event, targets, hide) },
    svg('svg', { height: height + 24 },
      svg('g', { 'aria-hidden': 'true' },
        levels.map((level) => [
          svg('line', { class: level ? 'rule' : 'base', x2: '100%', y1: y(level), y2: y(level) }),
          svg('text', { class: 'level', x: -8, y: y(level) + 4 }, axis.format(level)),
        ]),
        svg('g', { class: 'ticks' }, points.map((point, i) => point.tick && svg('text', { x: x(i + 0.5), y: height + 19 }, point.tick))),
        marks(x, y)),
      targets),
    tip);
}

function showTip(tip, point, across) {
  fill(tip,
    h('strong', {}, point.name),
    point.details.map(([colour, what, value]) => h('div', {}, h('span', { class: colour && `key ${colour}` }, what), h('b', {}, value))),
    h('p', { class: 'soft' }, point.note));
  tip.style.setProperty('--across', share(across, 1));
  tip.classList.toggle('before', across > 0.5);
  tip.hidden = false;
}

// A chart is one stop for the Tab key, and the arrow keys move within it.
function move(event, targets, hide) {
  if (event.key === 'Escape') hide();
  const at = targets.indexOf(event.target);
  const next = targets[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: targets.length - 1 }[event.key]];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

const sum = (values) => values.reduce((a, b) => a + b, 0);

// barChart stacks each point's values, in the colours given.
export function barChart(name, points, colours, format) {
  const most = Math.max(...points.map((point) => sum(point.values)));
  return chart(name, points, { most, leastStep: 1, format }, (x, y) => points.map((point, i) =>
    svg('g', { class: point.expired && 'expired' }, point.values.map((value, layer) => svg('rect', {
      class: `mark ${colours[layer]}`, x: x(i + 0.14), width: x(0.72), y: y(sum(point.values.slice(0, layer + 1))), height: y(0) - y(value),
    })))));
}

// rateChart joins each point's rate to the next, and leaves a gap where there is none.
export function rateChart(name, points, format) {
  const most = Math.max(...points.map((point) => point.rate ?? 0));
  return chart(name, points, { most, leastStep: 0.01, format }, (x, y) => points.map(({ rate, expired }, i) => {
    const next = points[i + 1]?.rate;
    return rate !== undefined && svg('g', { class: expired ? 'bad expired' : 'bad' },
      next !== undefined && svg('line', { class: 'trace', x1: x(i + 0.5), y1: y(rate), x2: x(i + 1.5), y2: y(next) }),
      svg('circle', { class: 'mark', cx: x(i + 0.5), cy: y(rate), r: points.length > 60 ? 1.5 : 2.5 }));
  }));
}

// meter is one bar of [colour, value] parts, on a scale that ends at most.
export function meter(parts, most) {
  const values = parts.map(([, value]) => value);
  return svg('svg', { class: 'meter', 'aria-hidden': 'true' }, parts.map(([colour, value], i) =>
    svg('rect', { class: `mark ${colour}`, x: share(sum(values.slice(0, i)), most), width: share(value, most), height: '100%' })));
}
