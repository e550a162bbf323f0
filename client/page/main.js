// Unpacks the data, and shows the chosen binary in every part.

/**
 * @typedef {{path: string, build_id: string, build?: string, label: string, page?: Object, density?: Object,
 *            deadcode?: Object, heat?: Heat}} Subject
 */

/** @type {(subject: Subject) => Heat|undefined} */
const heatOf = subject => subject.heat ??= subject.page?.blocks && new Heat(subject.page);

/** @param {string} packed gzip in Base64 */
function unpack(packed) {
	const text = atob(packed), bytes = new Uint8Array(text.length);
	for (let i = 0; i < text.length; i++)
		bytes[i] = text.charCodeAt(i);
	return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream('gzip'))).text();
}

/** From `packed_functions` in docs/reference/json.md. @param {string} packed */
async function unpackFunctions(packed) {
	const lines = (await unpack(packed)).split('\n');
	const column = (at, convert) => Array.from({ length: lines.length >> 2 }, (_, i) => convert(lines[4 * i + at]));
	return { steps: column(0, Number), sizes: column(1, Number), shares: column(2, ppm => ppm / 1e4), names: column(3, String) };
}

async function loadData() {
	const data = JSON.parse(await unpack(byId('data').textContent));
	for (const binary of data.page.binaries ?? [])
		binary.functions = binary.packed_functions && await unpackFunctions(binary.packed_functions);
	return data;
}

/** Brings together what the parts say of each binary. @type {(data: Object) => Subject[]} */
function listSubjects(data) {
	const subjects = [];
	for (const part of ['page', 'density', 'deadcode']) {
		for (const binary of data[part]?.binaries ?? []) {
			const { path, build_id, identity, build = build_id.slice(0, 12) } = binary;
			const fits = each => identity && each.identity ? each.identity === identity :
				each.build_id === build_id && (build_id || each.path === path);
			let subject = subjects.find(each => !each[part] && fits(each));
			if (!subject)
				subjects.push(subject = { path, build_id, identity, build });
			subject[part] = binary;
		}
	}
	for (const subject of subjects) {
		const name = basename(subject.path), isShared = subjects.filter(each => basename(each.path) === name).length > 1;
		subject.label = isShared ? `${name} ${subject.build || subject.path}` : name;
	}
	return subjects;
}

/** @type {(data: Object, subject: Subject, findings: Object[]) => void} */
function showFigures(data, { page, density, deadcode }, findings) {
	const figure = (title, value, remark, tone = '') =>
		element('div', '', element('dt', '', title), element('dd', tone, value, element('small', '', remark)));
	const hot = page?.working_set?.find(each => each.percent === 99), dead = deadcode?.totals.dead;
	const count = severity => findings.filter(each => each.severity === severity).length;
	byId('figures').replaceChildren(...[
		page && figure('Samples', formatCount(page.samples), [`${formatShare(page.share)} of the selection`,
			formatCpuShare(data.page.basis, page.share)].filter(Boolean).join(', CPU time ')),
		hot && figure(`99% of the heat is in${hot.settled ? '' : ' at least'}`, formatSize(hot.bytes),
			`of code, or ${hot.pages_settled ? '' : 'at least '}${formatSize(hot.pages * PAGE_BYTES)} in whole pages`),
		density && !density.reason && figure('Density', formatDensity(density.density),
			`counts for the hot code's size: ${density.sufficient ? 'enough' : 'too few'} to optimize with`,
			density.sufficient ? 'good' : 'warning'),
		data.check?.findings && figure('Findings', formatCount(findings.length),
			`${plural(count('error'), 'error')}, ${plural(count('warning'), 'warning')}`, count('error') ? 'error' : ''),
		deadcode?.evidence.status === 'sufficient' &&
		figure(`Never entered in ${formatDuration(deadcode.observed.watched_ns / 1e6)} of watching`, formatSize(dead.bytes),
			`${plural(dead.functions, 'function')}, ${formatShare(100 * dead.bytes / codeBytes(deadcode))} of the code`,
			'never-entered'),
	].filter(Boolean));
}

/** @type {(basis: Object, heat: Heat) => string} */
function describeHeat(basis, { binary }) {
	return [
		`The selection has ${describeBasis(basis)}.`,
		binary.source === 'branches' && 'Heat is from branch records.',
		binary.blocks.weights && 'Shares are weighted by sampling period.',
		binary.addresses === 'file-offsets' && 'The file was never seen, so these are file offsets.',
		binary.addresses === 'runtime' && 'Addresses are runtime addresses.',
		binary.left_out && `Too far from the rest to draw: ${formatCount(binary.left_out)}.`,
		binary.invalid_ranges && `Reversed or overlong ranges skipped: ${formatCount(binary.invalid_ranges)}.`,
		'Code without samples may still have run.',
	].filter(Boolean).join(' ');
}

/**
 * @type {(data: Object, subject: Subject, jump: Jump, onMove: (move?: string) => void) =>
 *        {map?: MapView, redraw: () => void}}
 */
function showSubject(data, subject, jump, onMove) {
	const { path, build, page, density, deadcode } = subject;
	const rows = deadcode?.rows.map(toDeadRow) ?? [], heat = heatOf(subject);
	const findings = findingsOf(data.check ?? {}, [page, density, deadcode].map(each => each?.path));
	document.title = `${basename(path)} - profd`;
	byId('title').textContent = basename(path);
	byId('subtitle').textContent = [
		path.includes('/') && path,
		build && `build ${build}`,
		...Object.entries(data.selector).filter(([key]) => key !== 'binary')
			.map(([key, value]) => `${key} ${['since', 'until'].includes(key) ? `${formatTime(value)} UTC` : value}`),
	].filter(Boolean).join(' \u00b7 ');
	hideTip();
	showFigures(data, subject, findings);

	const reason = data.page.reason ?? page?.reason ??
		'this binary has few samples or none in the selection; --binary selects it alone';
	showPart('map-part', heat ? { basis: describeHeat(data.page.basis, heat) } : { reason });
	byId('charts').hidden = !heat;
	byId('dead-key').hidden = !heat?.deadSums.at(-1);
	const map = heat && new MapView(heat, onMove);
	const drawCharts = () => {
		showHistory(heat);
		showWorkingSet(heat);
	};
	if (data.deadcode) {
		showDensity(data.density, density);
		showFindings(data.check, findings);
		showDeadCode(data.deadcode, deadcode, rows, map && (address => jump(subject, address)));
	}
	if (!heat)
		return { redraw() {} };
	drawCharts();
	return {
		map,
		redraw() {
			map.refresh();
			drawCharts();
		},
	};
}

/** Shows what the URL names, and keeps the two in step. @type {(data: Object) => () => void} returns what redraws */
function browse(data) {
	const subjects = listSubjects(data), chooser = byId('binary'), place = new Place(restore);
	const flame = data.stacks?.tree && new FlameView(data.stacks, linkToMap, remember);
	let chosen, shown;

	/** Builds of one path share their frames, so the chosen build is tried first. */
	function linkToMap(path, name) {
		for (const subject of [chosen, ...subjects].filter(each => each.path === path)) {
			const address = heatOf(subject)?.addressOf(name);
			if (address)
				return () => jump(subject, address);
		}
	}

	function markFrames() {
		flame?.mark(chosen.path, shown.map?.heat.nameAt(shown.map.target));
	}

	function remember(move) {
		const binary = subjects.indexOf(chosen);
		place.write({ binary: binary > 0 ? String(binary) : undefined, cell: undefined, from: undefined, at: undefined,
			...shown.map?.place, frame: flame?.place }, move);
		markFrames();
	}

	function choose(subject = { path: 'No samples', build_id: '' }) {
		if (subject === chosen)
			return;
		chosen = subject;
		chooser.selectedIndex = subjects.indexOf(subject);
		showHottest(data.page, subjects, subject, jump);
		shown = showSubject(data, subject, jump, remember);
	}

	/** @type {Jump} */
	function jump(subject, address) {
		choose(subject);
		shown.map.canvas.focus({ preventScroll: true });
		shown.map.show(shown.map.heat.offsetOf(address));
	}

	function restore() {
		choose(subjects[Number(place.fields.binary)] ?? subjects[0]);
		if (shown.map)
			shown.map.place = place.fields;
		if (flame)
			flame.place = place.fields.frame;
		markFrames();
	}

	chooser.append(...subjects.map(({ label, page }) => new Option(page ? `${label} (${formatShare(page.share)})` : label)));
	chooser.hidden = subjects.length < 2;
	chooser.onchange = () => {
		choose(subjects[chooser.selectedIndex]);
		remember();
	};
	if (data.stacks?.reason)
		showPart('flame-part', data.stacks);
	restore();
	return () => {
		shown.redraw();
		flame?.draw();
	};
}

async function main() {
	const system = matchMedia('(prefers-color-scheme: dark)');
	let redraw = () => {};
	const setTheme = dark => {
		document.documentElement.classList.toggle('dark', dark);
		byId('theme').textContent = dark ? 'Light' : 'Dark';
		redraw();
	};
	setTheme(system.matches);
	system.onchange = () => setTheme(system.matches);
	byId('theme').onclick = () => setTheme(!document.documentElement.classList.contains('dark'));

	const data = await loadData(), { rest } = data.page;
	for (const part of document.querySelectorAll('.verdicts'))
		part.hidden = !data.deadcode;
	showNotes('warnings', data.warnings.map(sentence));
	byId('footer').textContent = `Made by profd ${data.release}.` +
		(rest?.binaries ?
			` Binaries not drawn: ${formatCount(rest.binaries)}, with ${formatShare(rest.share)} of the selection.` : '');
	redraw = browse(data);

	let width = document.body.clientWidth;
	new ResizeObserver(() => requestAnimationFrame(() => {
		if (width !== document.body.clientWidth)
			redraw();
		width = document.body.clientWidth;
	})).observe(document.body);
	document.querySelector('main').setAttribute('aria-busy', 'false');
}

main().catch(error => {
	byId('title').textContent = 'This page cannot be drawn';
	byId('subtitle').textContent = window.DecompressionStream ?
		`The file was cut short or damaged. Get a whole copy of it. (${error})` : 'It needs a browser from 2023 or later.';
	throw error;
});
