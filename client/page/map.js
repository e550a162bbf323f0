// The heatmap that zooms: what is in view, and what the pointer and the keys do to it.

const LARGEST_CELL_BYTES = 256 * 1024;
const MAP_ROWS = 28;
const NAMED_IN_TIP = 4;
const WHEEL_STEP = 50;
const ADDRESS = /^0x[0-9a-f]+$/i;

class MapView {
	/**
	 * Takes over the map's elements.
	 * @param {Heat} heat
	 * @param {(move?: string) => void} onMove called when the reader has changed the view, as Place.write() takes it
	 */
	constructor(heat, onMove) {
		this.heat = heat;
		this.onMove = onMove;
		this.canvas = byId('map');
		/** @type {?number} the offset under the pointer, or where the keys have gone */
		this.cursor = null;
		this.measure();
		this.fit();
		this.listenToPointer();
		this.listenToControls();
		this.listenToSearch();
	}

	/** Suits the layout to the window's width. */
	measure() {
		const { heat } = this, width = this.canvas.clientWidth;
		this.left = Math.max(heat.address(heat.code.at(-1).end).length, 7) * 7 + 10;
		this.names = Math.round(clamp(width * 0.4, 110, Math.max(width * 0.22, 220)));
		this.gridWidth = width - this.left - this.names;
		this.columns = 2 ** clamp(Math.floor(Math.log2(this.gridWidth / 6)), 4, 7);
		// A small program gets fewer and larger cells.
		while (this.columns > 16 && new Grid(heat.code, BLOCK_BYTES, this.columns).rows < 6)
			this.columns /= 2;
		this.pitch = this.gridWidth / this.columns;
		for (let bytes = BLOCK_BYTES; bytes <= LARGEST_CELL_BYTES; bytes *= 2) {
			this.whole = new Grid(heat.code, bytes, this.columns);
			if (this.whole.rows <= MAP_ROWS)
				break;
		}
		this.rows = this.whole.cellBytes === BLOCK_BYTES ? this.whole.rows : clamp(this.whole.rows, MAP_ROWS / 2, MAP_ROWS);
		this.rowHeight = Math.min(Math.floor(13 * MAP_ROWS / this.rows), 18);
		byId('layers').style.height = `${RULER_HEIGHT + this.rows * this.rowHeight + 2}px`;
		this.fine = new Grid(heat.code, Math.max(this.whole.cellBytes / 16, 1), this.columns);
	}

	get bottom() {
		return Math.min(this.top + this.rows, this.grid.rows);
	}

	get isFit() {
		return this.grid.cellBytes === this.whole.cellBytes && !this.top && !this.grid.origin;
	}

	/** The view, for the URL. @type {{cell?: string, from?: string, at?: string}} */
	get place() {
		const { grid, isFit } = this;
		return { cell: isFit ? undefined : String(grid.cellBytes), from: isFit ? undefined : String(grid.offsetAt(this.top)),
			at: this.target };
	}

	/** Anyone can edit a URL, so what makes no sense is ignored. */
	set place({ cell, from, at }) {
		const bytes = Number(cell), first = Number(from), target = this.offsetOfAddress(at);
		this.fit();
		if (target !== undefined)
			this.goTo(target);
		if (bytes >= BLOCK_BYTES && bytes <= LARGEST_CELL_BYTES && Number.isInteger(Math.log2(bytes)) && first % bytes === 0) {
			this.grid = new Grid(this.heat.code, bytes, this.columns, (this.columns - first / bytes % this.columns) % this.columns);
			this.top = this.grid.cellOf(first).row;
			this.draw();
		}
	}

	/** Undefined unless the text is an address that holds code. @param {string} [text] */
	offsetOfAddress(text) {
		const offset = ADDRESS.test(text) ? this.heat.offsetOf(text) : NaN;
		return this.heat.hasCode(offset, offset + 1) ? offset : undefined;
	}

	get range() {
		const shares = this.heat.cellShares(this.grid.cellBytes);
		return [shares[0], shares.at(-1)];
	}

	/** @param {number} column */
	xOf(column) {
		return this.left + column * this.pitch;
	}

	/** @param {number} row */
	yOf(row) {
		return RULER_HEIGHT + (row - this.top) * this.rowHeight;
	}

	/** @param {number} offset */
	overviewX(offset) {
		return this.left + this.gridWidth * this.fine.position(offset) / this.fine.rows;
	}

	/** @param {number} x */
	overviewOffset(x) {
		const position = clamp((x - this.left) / this.gridWidth, 0, 1) * this.fine.rows;
		return Math.floor(this.fine.offsetAt(Math.floor(position), position % 1 * this.columns));
	}

	/** @returns {Extent} */
	cellAtCursor() {
		const start = this.cursor - this.cursor % this.grid.cellBytes;
		return { start, end: start + this.grid.cellBytes };
	}

	/** One that was looked for comes first, while the cursor stays at its start. */
	functionsAtCursor() {
		const { start, end } = this.cellAtCursor(), found = this.heat.functionsIn(start, end);
		return this.heat.starts[this.sought] === this.cursor ? [...new Set([this.sought, ...found])] : found;
	}

	draw() {
		byId('cell-size').value = `${formatSize(this.grid.cellBytes)} a cell`;
		byId('zoom-in').disabled = this.grid.cellBytes === BLOCK_BYTES;
		byId('zoom-out').disabled = this.grid.cellBytes === LARGEST_CELL_BYTES;
		paintMap(this);
		paintOverview(this);
		paintScale(this.range);
		this.drawCursor();
	}

	drawCursor() {
		paintCursor(this);
		if (this.cursor === null)
			return hideTip(this.canvas);
		const { heat } = this, { start, end } = this.cellAtCursor(), functions = this.functionsAtCursor();
		const { row, column } = this.grid.cellOf(this.cursor), box = this.canvas.getBoundingClientRect();
		if (row < this.top || row >= this.bottom)
			return hideTip(this.canvas);
		const count = heat.sum(heat.countSums, start, end);
		const section = heat.sections.findLast(each => each.start < end && each.end > start);
		const dead = heat.deadBytes(start, end);
		const isDead = index => heat.deadBytes(heat.starts[index], heat.ends[index]) === heat.ends[index] - heat.starts[index];
		const figure = index => !heat.shares[index] && isDead(index) ? 'never entered' :
			heat.shares[index] ? `${formatShare(heat.shares[index])} in all` : 'no samples';
		showTip(this.canvas, box.x + this.xOf(column), box.y + this.yOf(row), [
			...functions.slice(0, NAMED_IN_TIP).map(index => entry(heat.name(index), figure(index))),
			...functions.length > NAMED_IN_TIP ? [`and ${formatCount(functions.length - NAMED_IN_TIP)} more`] : [],
			...functions.length ? [] : ['No known function'],
			`${heat.address(start)} to ${heat.address(end - 1)}${section ? ` in ${section.name}` : ''}`,
			`This cell: ${plural(count, heat.unit)}${count ? `, ${formatShare(heat.share(start, end))} of the binary` : ''}`,
			...dead ? [`${formatSize(dead)} of it never ran while watched`] : [],
		]);
	}

	fit() {
		this.grid = this.whole;
		this.top = 0;
		this.target = undefined;
		this.cursor = null;
		this.draw();
	}

	/** After a change of the window's width or of the theme. */
	refresh() {
		const { grid, isFit } = this, first = grid.offsetAt(this.top);
		this.measure();
		if (isFit)
			return this.fit();
		this.cursor = null;
		this.grid = new Grid(this.heat.code, grid.cellBytes, this.columns);
		this.scrollTo(this.grid.cellOf(first).row);
	}

	/** @param {number} top */
	scrollTo(top) {
		this.top = clamp(top, 0, this.grid.rows - this.rows);
		this.draw();
	}

	/** Doubles or halves the cells. The cursor's address stays in its place if it can. @param {boolean} inwards */
	zoom(inwards) {
		const bytes = this.grid.cellBytes * (inwards ? 0.5 : 2);
		if (bytes < BLOCK_BYTES || bytes > LARGEST_CELL_BYTES)
			return;
		const anchor = this.cursor ?? this.hottestInView(), { row, column } = this.grid.cellOf(anchor);
		const shift = (column - Math.floor(anchor / bytes) % this.columns + this.columns) % this.columns;
		const aligned = this.cursor === null || (!inwards && bytes >= this.whole.cellBytes);
		this.grid = new Grid(this.heat.code, bytes, this.columns, aligned ? 0 : shift);
		const top = this.grid.cellOf(anchor).row - (row - this.top);
		if (aligned || !inwards)
			return this.scrollTo(top);
		this.top = Math.max(top, 0);
		this.draw();
	}

	hottestInView() {
		const { heat, grid } = this, end = grid.offsetAt(this.bottom - 1, grid.columns);
		return this.hottestIn(grid.offsetAt(this.top), end) ??
			Math.max(grid.offsetAt((this.top + this.bottom) >> 1), heat.code[0].start);
	}

	/** The offset of the hottest block, if any has heat. @type {(start: number, end: number) => number|undefined} */
	hottestIn(start, end) {
		const { blocks, weights } = this.heat;
		let best;
		for (let i = countBelow(blocks, start); blocks[i] < end; i++)
			if (best === undefined || weights[i] > weights[best])
				best = i;
		return blocks[best];
	}

	/** Zooms all the way in on an offset. @param {number} offset */
	goTo(offset) {
		this.grid = new Grid(this.heat.code, BLOCK_BYTES, this.columns);
		this.cursor = offset;
		this.sought = countBelow(this.heat.starts, offset);
		this.target = this.heat.address(offset);
		this.scrollTo(this.grid.cellOf(offset).row - (this.rows >> 1));
	}

	/** The same for the reader, who is taken to the map. @param {number} offset */
	show(offset) {
		this.canvas.scrollIntoView({ block: 'nearest' });
		this.goTo(offset);
		this.onMove();
	}

	/** The cursor goes to the cell's hottest block, so that zooming in arrives at heat. @param {number} start */
	enterCell(start) {
		const { heat } = this, end = start + this.grid.cellBytes;
		if (this.cursor === null || this.cursor < start || this.cursor >= end)
			this.cursor = this.hottestIn(start, end) ??
				Math.max(start, heat.hasCode(start, end) ? heat.code[countBelow(heat.codeEnds, start + 1)].start : 0);
	}

	/** @param {MouseEvent} event */
	point(event) {
		const column = Math.floor((event.offsetX - this.left) / this.pitch);
		const row = this.top + Math.floor((event.offsetY - RULER_HEIGHT) / this.rowHeight);
		const start = this.grid.offsetAt(row, column), end = start + this.grid.cellBytes;
		const inside = column >= 0 && column < this.columns && row >= this.top && row < this.bottom;
		if (!inside || !this.heat.hasCode(start, end))
			this.cursor = null;
		else
			this.enterCell(start);
	}

	listenToPointer() {
		const { canvas } = this;
		let drag = null, turned = 0;
		canvas.onpointerdown = event => {
			drag = event.button ? null : { y: event.clientY, top: this.top, moved: false };
			canvas.setPointerCapture(event.pointerId);
		};
		canvas.onpointermove = event => {
			const rows = drag && event.buttons ? Math.trunc((drag.y - event.clientY) / this.rowHeight) : 0;
			const before = this.cursor;
			if (rows || (drag?.moved && event.buttons)) {
				drag.moved = true;
				this.cursor = null;
				this.scrollTo(drag.top + rows);
				return this.onMove('map');
			}
			this.point(event);
			if (this.cursor !== before || byId('tip').hidden)
				this.drawCursor();
		};
		canvas.onclick = event => {
			this.point(event);
			if (drag?.moved || this.cursor === null)
				return;
			this.drawCursor();
			this.zoom(!event.shiftKey);
			this.onMove('map');
		};
		canvas.onpointerleave = canvas.onblur = () => {
			this.cursor = null;
			this.drawCursor();
		};
		// The wheel is the page's, unless the reader has turned to the map and there is a step left to zoom.
		canvas.onwheel = event => {
			const { cellBytes } = this.grid, onCells = event.offsetX >= this.left && event.offsetX < this.xOf(this.columns);
			if (event.ctrlKey)
				event.preventDefault();
			if (!onCells || !(event.ctrlKey || document.activeElement === canvas) ||
				(event.deltaY < 0 ? cellBytes === BLOCK_BYTES : cellBytes >= this.whole.cellBytes))
				return;
			event.preventDefault();
			turned += event.deltaMode ? event.deltaY * WHEEL_STEP : event.deltaY;
			if (Math.abs(turned) < WHEEL_STEP)
				return;
			this.point(event);
			this.zoom(event.deltaY < 0);
			this.onMove('map');
			turned = 0;
		};
		byId('overview').onpointerdown = byId('overview').onpointermove = event => {
			if (!event.buttons)
				return;
			this.scrollTo(this.grid.cellOf(this.overviewOffset(event.offsetX)).row - (this.rows >> 1));
			this.onMove('map');
		};
	}

	/** Moves the cursor, and the view with it. @param {number} cells */
	step(cells) {
		const from = this.grid.cellOf(this.cursor ?? this.hottestInView());
		const cell = clamp(from.row * this.columns + from.column + (this.cursor === null ? 0 : cells),
			0, this.grid.rows * this.columns - 1);
		const row = Math.floor(cell / this.columns);
		this.enterCell(this.grid.offsetAt(row, cell % this.columns));
		this.scrollTo(clamp(this.top, row - this.rows + 1, row));
	}

	/** Enter goes to the next match, and Shift+Enter to the one before. */
	listenToSearch() {
		const { heat } = this, field = byId('find'), status = byId('found');
		let matches, current;
		field.oninput = () => {
			matches = undefined;
			status.value = '';
			field.ariaInvalid = 'false';
		};
		field.oninput();
		field.onkeydown = event => {
			const text = field.value.trim(), isAddress = ADDRESS.test(text);
			if (event.key !== 'Enter' || !text)
				return;
			current = matches ? (current + (event.shiftKey ? matches.length - 1 : 1)) % matches.length : 0;
			matches ??= isAddress ? [this.offsetOfAddress(text)].filter(offset => offset !== undefined) :
				heat.find(text).map(index => heat.starts[index]);
			field.ariaInvalid = String(!matches.length);
			status.value = matches.length > 1 ? `${formatCount(current + 1)} of ${formatCount(matches.length)}; Enter for the next` :
				matches.length ? '' : `This binary has no ${isAddress ? 'code at that address' : 'function with that name'}`;
			if (matches.length)
				this.show(matches[current]);
		};
	}

	listenToControls() {
		const keys = {
			'+': () => this.zoom(true),
			'=': () => this.zoom(true),
			'-': () => this.zoom(false),
			0: () => this.fit(),
			ArrowLeft: () => this.step(-1),
			ArrowRight: () => this.step(1),
			ArrowUp: () => this.step(-this.columns),
			ArrowDown: () => this.step(this.columns),
			PageUp: () => this.step(-this.columns * this.rows),
			PageDown: () => this.step(this.columns * this.rows),
		};
		const press = key => {
			keys[key]();
			this.onMove('map');
		};
		this.canvas.onkeydown = event => {
			if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey)
				return;
			event.preventDefault();
			if ('+='.includes(event.key))
				this.cursor ??= this.hottestInView();
			press(event.key);
		};
		byId('zoom-in').onclick = () => press('+');
		byId('zoom-out').onclick = () => press('-');
		byId('zoom-fit').onclick = () => press('0');
	}
}

