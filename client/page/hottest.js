// The hottest functions, of all binaries or of the chosen one.

const HOTTEST_LISTED = 100;

/** @typedef {(subject: Subject, address: string) => void} Jump shows an address on the map of any binary */

/** @type {(role: string, ...cells: HTMLElement[]) => HTMLElement} */
function tableRow(role, ...cells) {
	const row = element('div', 'row', ...cells);
	row.setAttribute('role', 'row');
	for (const cell of cells)
		cell.setAttribute('role', role);
	return row;
}

/** @type {(part: Object, subjects: Subject[], chosen: Subject, jump: Jump) => void} */
function showHottest(part, subjects, chosen, jump) {
	const scope = byId('hottest-scope'), drawn = subjects.filter(subject => subject.page);
	showPart('hottest-part', part.reason ? part : {
		basis: 'Time in the function itself, without what it calls. Click a name to see it on the map.',
	});
	scope.hidden = drawn.length < 2 || !chosen.page;
	const render = ({ subject, name, address, share }) => {
		const label = element(address ? 'button' : 'span', 'name', name);
		label.title = name;
		if (address)
			label.onclick = () => jump(subject, address);
		return tableRow('cell', element('span', '', label), element('span', 'quiet', subject.label),
			element('span', '', formatShare(share)), element('span', 'quiet', formatCpuShare(part.basis, share)),
			element('span', 'quiet', formatShare(Math.min(100 * share / subject.page.share || 0, 100))));
	};
	scope.onchange = () => {
		// Code without addresses, such as a JIT's, is one row.
		const rows = (scope.hidden || scope.value === 'all' ? drawn : [chosen]).flatMap(subject =>
			(subject.page.hottest ?? [{ name: subject.path, share: subject.page.share }]).map(row => ({ ...row, subject })));
		byId('hottest-rows').replaceChildren(...rows.sort((a, b) => b.share - a.share).slice(0, HOTTEST_LISTED).map(render));
	};
	byId('hottest-head').replaceChildren(tableRow('columnheader',
		...['Function', 'Binary', 'Of all', 'CPU time', 'Of its binary'].map(title => element('span', 'quiet', title))));
	scope.onchange();
}
