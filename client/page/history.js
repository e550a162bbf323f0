// Heat over time: the binary's load on top, and below it each hot function's share of every slice.

const LOAD_HEIGHT = 34;
const LEAST_SHARE_IN_SLICE = 0.5;

/** @type {(painter: Painter, xOf: (ms: number) => number, from: number, to: number) => void} */
function paintTimeAxis(painter, xOf, from, to) {
	const most = Math.max((xOf(to) - xOf(from)) / 80, 1), day = 86400;
	const seconds = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, day, 2 * day, 7 * day]
		.find(step => (to - from) / 1000 / step <= most) ?? day * Math.ceil((to - from) / 1000 / day / most);
	const [first, last] = seconds >= day ? [5, 10] : to - from > day * 1000 ? [5, 16] : [11, seconds < 60 ? 19 : 16];
	for (let ms = Math.ceil(from / seconds / 1000) * seconds * 1000; ms <= to; ms += seconds * 1000) {
		painter.box(painter.theme.quiet, xOf(ms), painter.height - 19, 1, 4);
		painter.label(formatTime(ms).slice(first, last), Math.min(xOf(ms), painter.width - 32), painter.height - 7,
			{ align: 'center' });
	}
}

/** @param {Heat} heat */
function showHistory(heat) {
	const { functions, slices } = heat.binary.history;
	if (slices.length < 2)
		return showPart('history-part', {
			reason: 'all of this heat is in one window of time. An import is one window; profd closes one at each flush',
		});
	const from = slices[0].start_ms, to = Math.max(from + 1, ...slices.map(slice => slice.end_ms));
	const canvas = showPart('history-part', {
		basis: `${plural(slices.length, 'slice')}, ${formatPeriod(from, to)}. Colour is a function's share of its ` +
			`slice, from ${LEAST_SHARE_IN_SLICE}% or less to 100% on a log scale.`,
	});
	const painter = new Painter(canvas), left = Math.min(190, painter.width * 0.36), top = LOAD_HEIGHT + 6;
	const xOf = ms => left + (painter.width - left) * (ms - from) / (to - from);
	const rowHeight = Math.min((painter.height - top - 20) / Math.max(functions.length, 1), 40);
	const rateOf = slice => slice.share / Math.max(slice.end_ms - slice.start_ms, 1);
	// A query closes a window early, and the rate of so short a one means little.
	const usual = slices.filter(slice => slice.end_ms - slice.start_ms >= (to - from) / slices.length / 4);
	const busiest = Math.max(...(usual.length ? usual : slices).map(rateOf));

	painter.label('load', left - 8, LOAD_HEIGHT / 2, { align: 'right' });
	functions.forEach((index, row) => painter.label(heat.name(index), left - 8, top + (row + 0.5) * rowHeight,
		{ align: 'right', font: 'mono', colour: 'text', room: left - 8, isName: true }));
	for (const slice of slices) {
		const x = xOf(slice.start_ms), width = Math.max(xOf(slice.end_ms) - x, 1);
		const height = clamp(LOAD_HEIGHT * rateOf(slice) / busiest || 0, 1, LOAD_HEIGHT);
		painter.box(painter.theme.dead, x, LOAD_HEIGHT - height, width, height);
		slice.shares.forEach((share, row) => painter.box(
			share ? painter.heat(share, LEAST_SHARE_IN_SLICE, 100) : painter.theme.cold,
			x, top + row * rowHeight, width, rowHeight - 1));
	}
	paintTimeAxis(painter, xOf, from, to);
	tipOnHover(canvas, (x, y) => {
		const slice = slices.findLast(each => xOf(each.start_ms) <= x && x <= xOf(each.end_ms) + 1);
		const row = Math.floor((y - top) / rowHeight);
		return slice && [
			...row in functions ? [entry(heat.name(functions[row]), `${formatShare(slice.shares[row])} of this slice`)] : [],
			formatPeriod(slice.start_ms, slice.end_ms),
			`${plural(slice.count, heat.unit)}, ${formatShare(slice.share)} of the binary`,
		];
	});
}

