// Unpacks the data, and shows the chosen binary in every part.

/** @typedef {{path: string, build_id: string, build?: string, page?: Object, density?: Object, deadcode?: Object}} Subject */

async function unpack() {
	const text = atob(byId('data').textContent), bytes = new Uint8Array(text.length);
	for (let i = 0; i < text.length; i++)
		bytes[i] = text.charCodeAt(i);
	return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream('gzip'))).json();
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
	return subjects;
}

/** @type {(data: Object, subject: Subject, findings: Object[]) => void} */
function showFigures(data, { page, density, deadcode }, findings) {
	const figure = (title, value, remark, tone = '') =>
		element('div', '', element('dt', '', title), element('dd', tone, value, element('small', '', remark)));
	const hot = page?.working_set?.find(each => each.percent === 99), dead = deadcode?.totals.dead;
	const count = severity => findings.filter(each => each.severity === severity).length;
	byId('figures').replaceChildren(...[
		page && figure('Samples', formatCount(page.samples), `${formatShare(page.share)} of the selection`),
		hot && figure(`99% of the heat is in${hot.settled ? '' : ' at least'}`, formatSize(hot.bytes),
			`on ${hot.pages_settled ? '' : 'at least '}${plural(hot.pages, 'page')} of 4 KiB`),
		density && !density.reason && figure('Density', formatDensity(density.density),
			`${density.sufficient ? 'enough' : 'too thin'} to optimize with`, density.sufficient ? 'good' : 'warning'),
		data.check?.findings && figure('Findings', formatCount(findings.length),
			`${plural(count('error'), 'error')}, ${plural(count('warning'), 'warning')}`, count('error') ? 'error' : ''),
		deadcode?.evidence.status === 'sufficient' && figure('Never entered', formatSize(dead.bytes),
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

/** @type {(data: Object, subject: Subject) => () => void} returns what draws the canvases again */
function showSubject(data, subject) {
	const { path, build, page, density, deadcode } = subject;
	const rows = deadcode?.rows.map(toDeadRow) ?? [], heat = page?.blocks && new Heat(page);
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
	for (const id of ['map-part', 'history-part', 'working-set-part'])
		showPart(id, heat ? { basis: describeHeat(data.page.basis, heat) } : { reason });
	byId('dead-key').hidden = !heat?.deadSums.at(-1);
	const map = heat && new MapView(heat);
	const drawCharts = () => {
		showHistory(heat);
		showWorkingSet(heat);
	};
	if (data.deadcode) {
		showDensity(data.density, density);
		showFindings(data.check, findings);
		showDeadCode(data.deadcode, deadcode, rows, map && (address => map.find(address)));
	}
	if (!heat)
		return () => {};
	drawCharts();
	return () => {
		map.refresh();
		drawCharts();
	};
}

/** @type {(subject: Subject, all: Subject[]) => HTMLOptionElement} */
function subjectOption({ path, build, page }, all) {
	const namesakes = all.filter(each => basename(each.path) === basename(path)).length > 1;
	return new Option(basename(path) + (namesakes ? ` ${build || path}` : '') +
		(page ? ` (${formatShare(page.share)})` : ''));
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

	const data = await unpack(), subjects = listSubjects(data), chooser = byId('binary'), { rest } = data.page;
	for (const part of document.querySelectorAll('.verdicts'))
		part.hidden = !data.deadcode;
	showNotes('warnings', data.warnings.map(sentence));
	byId('footer').textContent = `Made by profd ${data.release}.` +
		(rest?.binaries ?
			` Binaries not drawn: ${formatCount(rest.binaries)}, with ${formatShare(rest.share)} of the selection.` : '');
	chooser.append(...subjects.map(subject => subjectOption(subject, subjects)));
	chooser.hidden = subjects.length < 2;
	chooser.onchange = () => {
		redraw = showSubject(data, subjects[chooser.selectedIndex] ?? { path: 'No samples', build_id: '' });
	};
	chooser.onchange();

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
	byId('subtitle').textContent = `It needs a browser from 2023 or later, and the whole file. ${error}`;
	throw error;
});
