// The table of dead code. Only the rows in view are elements, so its length costs nothing.

const ROW_HEIGHT = 28;
const ROWS_DRAWN = 20;
// Browsers cut off taller elements, so a longer table scrolls faster instead.
const TALLEST_SPACE = 8e6;

/**
 * @typedef {{name: string, finding: string, file: string, line: number, size: number, address: string,
 *            watchedMs: number, sharedSource: boolean, lastLine?: number, guard?: {file: string, line: number},
 *            text?: string}} DeadRow
 */

/** @type {(row: Array) => DeadRow} */
const toDeadRow = ([name, finding, file, line, size, address, watchedMs, sharedSource, lastLine, guard]) =>
	({ name, finding, file, line, size, address, watchedMs, sharedSource, lastLine, guard });

/** @type {(a: string, b: string) => number} */
const compareText = (a, b) => a < b ? -1 : Number(a > b);

/** @param {DeadRow} row */
const searchText = row => row.text ??= `${row.name}\n${row.file}`.toLowerCase();

/** @type {{title: string, descending?: boolean, compare: (a: DeadRow, b: DeadRow) => number}[]} */
const DEAD_COLUMNS = [
	{ title: 'Function', compare: (a, b) => compareText(searchText(a), searchText(b)) },
	{ title: 'Source', compare: (a, b) => compareText(a.file, b.file) || a.line - b.line },
	{ title: 'Bytes', descending: true, compare: (a, b) => a.size - b.size },
	{ title: 'Watched', descending: true, compare: (a, b) => a.watchedMs - b.watchedMs },
	{ title: 'Address', compare: (a, b) => a.address.length - b.address.length || compareText(a.address, b.address) },
];

class DeadTable {
	/**
	 * Takes over the table's elements.
	 * @param {DeadRow[]} rows
	 * @param {string} finding the list to show first
	 * @param {?(address: string) => void} showOnMap
	 */
	constructor(rows, finding, showOnMap) {
		this.rows = rows.slice();
		this.showOnMap = showOnMap;
		/** @type {Map<DeadRow, HTMLElement>} */
		this.drawn = new Map();
		byId('dead-head').replaceChildren(...DEAD_COLUMNS.map(column => {
			const cell = element('span', '', element('button', '', column.title));
			cell.setAttribute('role', 'columnheader');
			cell.firstChild.onclick = () => this.sort(column);
			return cell;
		}));
		byId('finding').value = finding;
		for (const option of byId('finding').options)
			option.hidden = option.index > 0 && !rows.some(row => row.finding === option.value);
		byId('finding').hidden = rows.every(row => row.finding === 'never-entered');
		byId('search').oninput = byId('finding').onchange = () => this.filter();
		byId('dead-scroll').onscroll = () => this.draw();
		this.sort(DEAD_COLUMNS.find(column => column.title === 'Bytes'));
	}

	/** By the same column again, it turns the order round. @param {typeof DEAD_COLUMNS[0]} column */
	sort(column) {
		this.descending = column === this.column ? !this.descending : Boolean(column.descending);
		this.column = column;
		this.rows.sort(this.descending ? (a, b) => column.compare(b, a) : column.compare);
		DEAD_COLUMNS.forEach((each, i) => byId('dead-head').children[i].setAttribute('aria-sort',
			each !== column ? 'none' : this.descending ? 'descending' : 'ascending'));
		this.filter();
	}

	/** Keeps the rows that hold every word of the search. */
	filter() {
		const words = byId('search').value.toLowerCase().split(' ').filter(Boolean), finding = byId('finding').value;
		const listed = this.rows.filter(row => row.finding === finding);
		const found = this.rows.filter(row => words.every(word => searchText(row).includes(word)));
		this.shown = found.filter(row => row.finding === finding);
		const others = found.length - this.shown.length;
		byId('matches').value = `${words.length ? `${formatCount(this.shown.length)} of ` : ''}` +
			`${plural(listed.length, listed[0]?.lastLine ? 'region' : 'function')}, ${formatSize(this.shown.reduce((sum, row) => sum + row.size, 0))}` +
			(others ? `; ${formatCount(others)} in other lists` : '');
		byId('dead-space').style.height = `${Math.min(this.shown.length * ROW_HEIGHT, TALLEST_SPACE)}px`;
		byId('dead-scroll').scrollTop = 0;
		byId('dead-rows').replaceChildren();
		this.drawn.clear();
		this.draw();
	}

	/** Rows that stay in view stay in the document, or they would lose the focus. */
	draw() {
		const { scrollTop, scrollHeight, clientHeight } = byId('dead-scroll');
		const passed = scrollTop && scrollTop * (this.shown.length * ROW_HEIGHT - clientHeight) / (scrollHeight - clientHeight);
		// One row above the view, for Shift+Tab to reach.
		const first = Math.max(Math.floor(passed / ROW_HEIGHT) - 1, 0), rows = this.shown.slice(first, first + ROWS_DRAWN);
		const body = byId('dead-rows');
		body.style.transform = `translateY(${scrollTop - passed + first * ROW_HEIGHT}px)`;
		for (const [row, made] of this.drawn) {
			if (rows.includes(row))
				continue;
			if (made.contains(document.activeElement))
				byId('dead-scroll').focus({ preventScroll: true });
			made.remove();
			this.drawn.delete(row);
		}
		rows.forEach((row, i) => {
			if (!this.drawn.has(row))
				this.drawn.set(row, body.insertBefore(this.render(row), body.children[i] ?? null));
		});
	}

	/** @param {DeadRow} row */
	render(row) {
		const isLink = this.showOnMap && row.address, lines = row.lastLine > row.line ? `${row.line}-${row.lastLine}` : row.line;
		const name = element('span', 'name', row.name), address = element(isLink ? 'button' : 'span', '', row.address);
		const source = element('span', 'quiet', row.file && `${row.file.split('/').slice(-2).join('/')}:${lines}`);
		name.title = row.name;
		source.title = row.file;
		if (row.sharedSource)
			source.prepend(badge('warning', 'keep the source'));
		if (row.guard)
			name.append(element('span', 'quiet', `  guarded at ${basename(row.guard.file)}:${row.guard.line}`));
		if (isLink)
			address.onclick = () => this.showOnMap(row.address);
		return tableRow('cell', name, source, element('span', '', formatCount(row.size)),
			element('span', 'quiet', formatDuration(row.watchedMs)), element('span', '', address));
	}
}

