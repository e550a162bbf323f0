// Draws a MapView: its cells and axes, the overview of the whole binary, and the colour scale.

const RULER_HEIGHT = 18;

/** @type {(painter: Painter, view: MapView, range: number[]) => void} */
function paintCells(painter, view, range) {
	const { heat, grid, pitch } = view;
	for (let row = view.top; row < view.bottom; row++) {
		for (let column = 0; column < grid.columns; column++) {
			const start = grid.offsetAt(row, column), end = start + grid.cellBytes;
			if (!heat.hasCode(start, end))
				continue;
			const share = heat.share(start, end);
			const colour = share ? painter.heat(share, ...range) : painter.theme[heat.isMostlyDead(start, end) ? 'dead' : 'cold'];
			painter.box(colour, view.xOf(column), view.yOf(row), pitch - 1, view.rowHeight - 1);
		}
	}
}

/**
 * Addresses on the left, offsets on top, each row's hottest function on the right.
 * @type {(painter: Painter, view: MapView) => void}
 */
function paintAxes(painter, view) {
	const { heat, grid } = view, right = view.xOf(grid.columns);
	for (let column = 0; column < grid.columns; column += grid.columns / (view.gridWidth > 520 ? 8 : 2)) {
		painter.box(painter.theme.line, view.xOf(column), 4, 1, RULER_HEIGHT - 6);
		painter.label(`+${formatSize(column * grid.cellBytes)}`, view.xOf(column) + 4, 9);
	}
	painter.label(view.names > 235 ? "Hottest function, its share of the binary" : 'Hottest function', right + 8, 9,
		{ room: view.names - 8 });
	for (let row = view.top; row < view.bottom; row++) {
		const start = grid.offsetAt(row), end = start + grid.rowBytes, y = view.yOf(row) + view.rowHeight / 2;
		painter.label(heat.address(start), view.left - 8, y, { align: 'right', font: 'mono' });
		if (row > view.top && grid.runRows.includes(row))
			painter.box(painter.theme.text, 0, view.yOf(row) - 1, right, 1);
		const [hottest] = heat.functionsIn(start, end, true);
		if (hottest === undefined)
			continue;
		const share = heat.shares[hottest], colour = share >= 2 ? 'text' : 'quiet';
		painter.label(share < 0.1 ? '<0.1%' : `${share.toFixed(1)}%`, right + 42, y, { align: 'right', colour });
		painter.label(heat.name(hottest), right + 48, y, { font: 'mono', colour, room: view.names - 48, isName: true });
	}
}

/** Underlines a function's cells. @type {(painter: Painter, view: MapView, index: number) => void} */
function paintFunction(painter, view, index) {
	const first = view.grid.cellOf(view.heat.starts[index]), last = view.grid.cellOf(view.heat.ends[index] - 1);
	for (let row = Math.max(first.row, view.top); row <= Math.min(last.row, view.bottom - 1); row++) {
		const from = view.xOf(row === first.row ? first.column : 0);
		const to = view.xOf(row === last.row ? last.column + 1 : view.grid.columns);
		painter.box(painter.theme.text, from, view.yOf(row + 1) - 2, to - from - 1, 2);
	}
}

/** @param {MapView} view */
function paintMap(view) {
	const painter = new Painter(byId('cells'));
	paintCells(painter, view, view.range);
	paintAxes(painter, view);
}

/** On a canvas of its own above the cells, so that pointing does not draw them again. @param {MapView} view */
function paintCursor(view) {
	const painter = new Painter(view.canvas);
	if (view.cursor === null)
		return;
	const { row, column } = view.grid.cellOf(view.cursor), [named] = view.functionsAtCursor();
	if (named !== undefined)
		paintFunction(painter, view, named);
	if (row >= view.top && row < view.bottom)
		painter.frame(painter.theme.text, view.xOf(column) - 1, view.yOf(row) - 1, view.pitch + 1, view.rowHeight + 1);
}

/** @param {MapView} view */
function paintOverview(view) {
	const painter = new Painter(byId('overview')), { heat, grid } = view, top = 17, height = 18;
	const stripes = Array.from({ length: Math.floor(view.gridWidth / 2) }, (_, i) =>
		heat.share(view.overviewOffset(view.left + 2 * i), view.overviewOffset(view.left + 2 * i + 2)));
	const hottest = Math.max(...stripes);
	stripes.forEach((share, i) => painter.box(share ? painter.heat(share, hottest / 1000, hottest) : painter.theme.cold,
		view.left + 2 * i, top, 2, height));
	painter.label('all code', view.left - 8, top + height / 2, { align: 'right' });
	for (const { name, start, end } of heat.sections) {
		const x = view.overviewX(start), room = view.overviewX(end) - x - 8;
		painter.box(painter.theme.quiet, x, room > 24 ? 2 : top - 4, 1, room > 24 ? top - 2 : 4);
		if (room > 24)
			painter.label(`${name}  ${formatSize(end - start)}`, x + 5, 7, { room });
	}
	if (view.top || view.bottom < grid.rows) {
		const from = view.overviewX(grid.offsetAt(view.top)), to = view.overviewX(grid.offsetAt(view.bottom - 1, grid.columns));
		painter.frame(painter.theme.text, from, top - 1, Math.max(to - from, 2), height + 2);
	}
}

/** @param {number[]} range the least and the greatest share of a cell */
function paintScale([low, high]) {
	const painter = new Painter(byId('scale')), step = painter.width / RAMP_STEPS;
	painter.ramp.forEach((colour, i) => painter.box(high > low ? colour : painter.ramp.at(-1), i * step, 2, step, 10));
	painter.label(formatShare(low), 0, 21);
	painter.label("cell's share, log scale", painter.width / 2, 21, { align: 'center' });
	painter.label(formatShare(high), painter.width, 21, { align: 'right' });
}

