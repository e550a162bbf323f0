// Whether the profile can be used: its density, and the findings of `profctl check`.

const THIN_FUNCTIONS_SHOWN = 6;

/** Rounded down, so that a density under the threshold never reads as equal to it. @param {number} density */
function formatDensity(density) {
	const scale = density < 0.1 ? 1e4 : density < 10 ? 100 : 10;
	return String(Math.floor(density * scale + 1e-9) / scale);
}

/** @type {(part: Object, binary?: Object) => void} the result of `density`, and the chosen binary in it */
function showDensity(part, binary) {
	const reason = part.reason ?? (binary ? binary.reason :
		'density is measured only for programs and libraries with a large share of the samples; --binary selects any');
	if (reason)
		return showPart('density-part', { reason });
	const tone = binary.sufficient ? 'good' : 'warning', ip = binary.source === 'ip';
	const content = showPart('density-part', {
		basis: 'Density is how many counts the hot code has for its size. A compiler or BOLT needs enough of them to ' +
			`optimize with. From ${formatCount(binary.count)} ` +
			`${ip ? 'IP samples' : 'ranges from branch records'}. ` +
			`Metric ${binary.metric}, cutoff ${binary.cutoff}%.` +
			(binary.outside_functions >= 1 ? ` ${formatShare(binary.outside_functions)} are in no known function.` : ''),
	});
	content.replaceChildren(
		element('p', '', badge(tone, binary.sufficient ? 'Dense enough' : 'Not dense enough'),
			binary.overlap ?
				`about ${Math.floor(binary.overlap)}% overlap with a long run, where ${binary.wanted_overlap}% is wanted` +
					(binary.sufficient || binary.overlap < binary.wanted_overlap ? '' : ', but from very few samples') :
				`${formatDensity(binary.density)} against a threshold of ${binary.threshold}`),
		bar([[tone, binary.threshold ? Math.min(binary.density / binary.threshold, 1) : 1]]));
	if (binary.sufficient)
		return;
	const isUnbounded = binary.samples_factor_high === null;
	const needed = isUnbounded ? binary.samples_factor_low : binary.samples_factor;
	const factor = needed < 10 && !binary.sparse ? Math.ceil(needed * 10) / 10 : formatCount(Math.ceil(needed));
	const hedge = isUnbounded ? 'at least' : binary.sparse ? 'very roughly' : 'about';
	content.append(
		element('p', '', needed ? `It needs ${hedge} ${factor} times the samples. ` : '',
			`${formatCount(binary.hot_functions_below)} of ${plural(binary.hot_functions, 'hot function')} are too thin:`),
		...binary.functions.slice(0, THIN_FUNCTIONS_SHOWN).map(each =>
			entry(each.name, `density ${formatDensity(each.density)}, ${formatShare(each.share)} of the heat`)));
}

/** The findings about one binary, and those about all. @type {(part: Object, paths: string[]) => Object[]} */
const findingsOf = (part, paths) => (part.findings ?? []).filter(each => !each.binary || paths.includes(each.binary));

/** @type {(part: Object, findings: Object[]) => void} */
function showFindings(part, findings) {
	if (part.reason)
		return showPart('findings-part', part);
	const elsewhere = part.findings.length - findings.length;
	const content = showPart('findings-part', {
		basis: `From profctl check on ${describeBasis(part.basis)}.` +
			(elsewhere ? ` Other binaries have ${plural(elsewhere, 'finding')}.` : ''),
	});
	content.replaceChildren(...findings.map(({ id, severity, message, evidence, remedy }) => element('div', 'finding',
		element('p', '', badge(severity, severity), element('b', '', id)),
		element('p', '', sentence(message)),
		...[['Evidence', evidence], ['Remedy', id !== 'not-checked' && remedy]].filter(([, text]) => text)
			.map(([label, text]) => element('p', 'quiet', `${label}: ${text}`)))));
	if (!findings.length)
		content.append(element('p', '', badge('good', 'None'), 'No check found anything wrong with this profile.'));
}

