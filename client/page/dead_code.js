// The dead-code part: the states of the code, the caveats, and what the evidence rests on.

const STATES = {
	executed: 'seen to run',
	inlined: 'not entered, but copied into code that ran or may have',
	'never-entered': 'not called once while watched',
	unwatchable: 'cannot take a probe, so it may have run',
	unseen: 'no evidence either way',
};
const SITES_SHOWN = 20;

/** @param {Object} binary one of `deadcode.binaries` */
const codeBytes = binary => Math.max(binary.text_bytes, 1);

/** @param {{functions: number, bytes: number}} amount */
const formatAmount = amount => `${formatSize(amount.bytes)} in ${plural(amount.functions, 'function')}`;

/** @type {(observed: Object, minWatchedNs: number) => string} */
function describeWatch(observed, minWatchedNs) {
	const duration = ns => formatDuration(ns / 1e6);
	if (!observed.hosts)
		return `From ${plural(observed.samples, 'sample')} alone, which cannot show that code never ran.`;
	return `${observed.instrumented ? 'Instrumented or watched' : 'Watched'} for ${duration(observed.watched_ns)}` +
		(observed.hosts > 1 ? ` (${duration(observed.host_watched_ns)} over ${plural(observed.hosts, 'host')})` : '') +
		(observed.builds?.length > 1 ? ` in ${observed.builds.length} builds` : '') +
		(observed.to_ns ? `, ${formatPeriod(observed.from_ns / 1e6, observed.to_ns / 1e6)}` : '') +
		`. Processes seen from their start: ${formatCount(observed.starts)}. ` +
		`Blind time, in which it may have run without probes: ${observed.blind_ns ? duration(observed.blind_ns) : 'none'}.` +
		(minWatchedNs ? ` A function is listed once it has been watched for ${duration(minWatchedNs)}.` : '');
}

/** @type {(binary: Object, rows: DeadRow[]) => string[]} */
function deadCaveats(binary, rows) {
	const { pending, totals, silent_files: silent } = binary;
	return [
		totals.dead.functions && '"Never entered" holds for the period watched. Error handlers and rare jobs are listed too, ' +
			'so read the code before you delete it.',
		...binary.observed.caveats,
		rows.some(row => row.sharedSource) && '"Keep the source" means that other code from the same line ran or may have.',
		totals.used_elsewhere.functions &&
			`Not entered here, but other programs have the source and may need it: ${formatAmount(totals.used_elsewhere)}.`,
		totals.inlining_unknown.functions &&
			`Machine code that was never entered, whose source may have run inlined: ` +
			`${formatAmount(totals.inlining_unknown)}. To judge it, ` + (binary.observed.needs_binary ?
				'give `profctl symbols` the binary too.' :
				'install the debug package or build with -g, and run `profctl watch` again.'),
		totals.startup_only.functions &&
			`Ran only at start-up, which is not dead: ${formatAmount(totals.startup_only)}.`,
		binary.cuts_problem,
		binary.regions_omitted &&
			`${plural(binary.regions_omitted, 'more region')} did not fit. \`profctl deadcode --format csv\` lists them all.`,
		pending.functions && `Not entered so far, but not watched for long enough: ${formatAmount(pending)}.`,
		totals.ignored.functions && `Left out by --ignore: ${formatAmount(totals.ignored)}.`,
		silent?.length && `Nothing ran in ${plural(silent.length, 'file')}: ${silent.slice(0, 10).join(', ')}` +
			(silent.length > 10 ? ' and more.' : '.'),
	].filter(Boolean);
}

/** @param {Object} cut one of a binary's `cuts` */
function renderCut(cut) {
	const place = site => site.file ? `${site.file}:${site.line}` : '';
	const summary = element('summary', '', badge(cut.ends_in_error ? 'warning' : 'note', cut.kind),
		`${formatAmount({ bytes: cut.bytes, functions: cut.functions.length })}: ${cut.functions[0] ?? ''}`);
	return element('details', '', summary,
		element('p', 'quiet', `profctl deadcode --format patch --source-root DIR --cut ${cut.id}`),
		...cut.sites.slice(0, SITES_SHOWN).map(site => entry(`Kept by ${site.holder}`, place(site))),
		element('p', 'quiet', cut.sites.length > SITES_SHOWN ? `And by ${formatCount(cut.sites.length - SITES_SHOWN)} more.` : ''),
		element('p', '', cut.functions.join(', ')));
}

/** @param {Object|undefined} binary */
function showCutsAndLines(binary) {
	const cuts = binary?.cuts ?? [], count = cuts.length + (binary?.cuts_omitted ?? 0);
	byId('cuts').replaceChildren(...count ? [
		element('h3', '', count > cuts.length ? `The ${cuts.length} largest of ${plural(count, 'cut')}` : plural(count, 'cut')),
		element('div', 'scroll', ...cuts.map(renderCut))] : []);
	byId('dead-lines').textContent = binary?.dead_lines?.trim() ?? '';
	byId('dead-lines').hidden = !binary?.dead_lines;
}

/**
 * @param {Object} part the result of `deadcode`
 * @param {Object|undefined} binary the chosen one in it
 * @param {DeadRow[]} rows
 * @param {?(address: string) => void} showOnMap
 */
function showDeadCode(part, binary, rows, showOnMap) {
	byId('dead-states').replaceChildren();
	showCutsAndLines(binary);
	showNotes('dead-caveats', binary ? deadCaveats(binary, rows) : []);
	if (!binary)
		return showPart('dead-part', {
			reason: part.reason ?? part.unmatched ?? 'no evidence: this binary is not watched, or this is not its latest ' +
				'build. To find dead code in a program, run `profctl watch PATH` and restart it',
		});
	const { status, message } = binary.evidence, states = Object.keys(STATES).filter(state => binary.states[state].functions);
	showPart('dead-part', {
		reason: status === 'sufficient' ? '' : `No evidence, so this report cannot say which code is dead. ${message}`,
		basis: describeWatch(binary.observed, part.min_watched_ns),
	});
	byId('dead-states').append(
		bar(states.map(state => [state, binary.states[state].bytes / codeBytes(binary)])),
		element('p', 'legend states', ...states.map(state => element('span', '', element('i', `swatch ${state}`),
			element('b', '', state.replace('-', ' ')), ` ${formatAmount(binary.states[state])}: ${STATES[state]}`))));
	byId('dead-part').classList.remove('empty');
	const onlyMachineCode = status === 'no-debug-info';
	byId('dead-part').querySelector('.content').hidden &&= !onlyMachineCode;
	new DeadTable(rows, onlyMachineCode ? 'inlining-unknown' : 'never-entered', showOnMap);
}

