// Elements and the tooltip. Text enters the document only as text nodes, never as markup.

/** @type {(id: string) => HTMLElement} */
const byId = id => document.getElementById(id);

/** @type {(tag: string, className: string, ...children: (Node|string)[]) => HTMLElement} */
function element(tag, className, ...children) {
	const made = document.createElement(tag);
	if (className)
		made.className = className;
	made.append(...children);
	return made;
}

/** A name on the left and a figure on the right. @type {(name: string, figure: string) => HTMLElement} */
const entry = (name, figure) => element('div', 'entry', element('span', 'name', name), element('span', '', figure));

/** @type {(tone: string, text: string) => HTMLElement} */
const badge = (tone, text) => element('span', `badge ${tone}`, text);

/** @param {[tone: string, fraction: number][]} parts */
function bar(parts) {
	return element('div', 'bar', ...parts.filter(([, fraction]) => fraction > 0).map(([tone, fraction]) => {
		const part = element('i', tone);
		part.style.width = `${100 * fraction}%`;
		return part;
	}));
}

/** @type {(id: string, texts: string[]) => void} */
const showNotes = (id, texts) => byId(id).replaceChildren(...texts.map(text => element('li', '', text)));

/**
 * Shows a part of the page with what it rests on, or else the reason why it cannot be had.
 * @param {string} id
 * @param {{reason?: string, basis?: string}} state
 * @returns {HTMLElement} where its content goes
 */
function showPart(id, { reason, basis }) {
	const part = byId(id);
	part.classList.toggle('empty', Boolean(reason));
	part.querySelector('.reason').textContent = reason ? sentence(reason) : '';
	part.querySelector('.basis').textContent = basis ?? '';
	for (const content of part.querySelectorAll('.content'))
		content.hidden = Boolean(reason);
	return part.querySelector('.content');
}

/** @type {?HTMLElement} what the tooltip is about */
let tipOwner = null;

/**
 * Beside a point of the window. It scrolls with its owner, and goes when the pointer or the focus moves on.
 * @type {(owner: HTMLElement, x: number, y: number, lines: (Node|string)[]) => void}
 */
function showTip(owner, x, y, lines) {
	const tip = byId('tip');
	tipOwner = owner;
	tip.replaceChildren(...lines.map(line => typeof line === 'string' ? element('p', 'quiet', line) : line));
	tip.hidden = false;
	tip.style.left = '0';
	const { width, height } = tip.getBoundingClientRect();
	tip.style.left = `${scrollX + clamp(x + 16, 4, document.documentElement.clientWidth - width - 4)}px`;
	tip.style.top = `${scrollY + (y + 18 + height > innerHeight ? y - height - 12 : y + 18)}px`;
}

/** @param {?HTMLElement} [owner] hides it only if it is this element's */
function hideTip(owner = tipOwner) {
	byId('tip').hidden ||= owner === tipOwner;
}

for (const type of ['pointermove', 'pointerdown', 'focusin'])
	addEventListener(type, event => tipOwner?.contains(event.target) || hideTip());
addEventListener('keydown', event => event.key === 'Escape' && hideTip());

/** @type {(target: HTMLElement, describe: (x: number, y: number, under: HTMLElement) => ?(Node|string)[]) => void} */
function tipOnHover(target, describe) {
	target.onpointerleave = () => hideTip(target);
	target.onpointermove = event => {
		const lines = describe(event.offsetX, event.offsetY, event.target);
		if (lines)
			showTip(target, event.clientX, event.clientY, lines);
		else
			hideTip();
	};
}

