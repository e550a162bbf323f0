// Numbers and sentences, written as profctl writes them.

/** @type {(count: number) => string} */
const formatCount = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 }).format;

/** @type {(count: number, noun: string) => string} */
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} bytes */
function formatSize(bytes) {
	const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
	const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, units.length - 1);
	return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** @param {number} percent */
function formatShare(percent) {
	return `${percent >= 1 ? Number(percent.toFixed(1)) : Number(percent.toPrecision(2))}%`;
}

/** @param {number} ms */
function formatDuration(ms) {
	const seconds = Math.floor(ms / 1000), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
	if (!seconds)
		return `${Math.round(ms)}ms`;
	if (!minutes)
		return `${(ms / 1000).toFixed(1)}s`;
	if (!hours)
		return `${minutes}m ${seconds % 60}s`;
	return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** Nothing if it is unknown. @type {(basis: Object, seconds: ?number) => string} */
const formatCpu = (basis, seconds) => seconds ? `${basis.cpu_estimated ? '~' : ''}${formatDuration(seconds * 1000)}` : '';

/** For a percentage of the selection. @type {(basis: Object, share: number) => string} */
const formatCpuShare = (basis, share) => formatCpu(basis, basis.cpu_seconds * share / 100);

/** "2026-12-01 08:00:00", in UTC. @param {number|string} time */
const formatTime = time => new Date(time).toISOString().slice(0, 19).replace('T', ' ');

/** @type {(from: number|string, to: number|string) => string} */
function formatPeriod(from, to) {
	const start = formatTime(from), end = formatTime(to);
	return `${start} to ${end.startsWith(start.slice(0, 10)) ? end.slice(11) : end} UTC`;
}

/** @param {string} text */
const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith('.') ? '' : '.');

/** @param {string} path */
const basename = path => path.slice(path.lastIndexOf('/') + 1);

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** What a part rests on. @param {Object} basis as in docs/reference/socket.md */
function describeBasis(basis) {
	const missed = ['lost', 'dropped', 'throttled', 'filtered'].filter(key => basis[key])
		.map(key => `${formatCount(basis[key])} ${key}`);
	return plural(basis.samples, `${basis.event} sample`) +
		(basis.mode === 'branches' ? ' with branch records' : '') +
		(basis.frequency_hz ? ` at ${formatCount(basis.frequency_hz)} Hz` : '') +
		(basis.seconds ? ` over ${formatDuration(basis.seconds * 1000)}` : '') +
		(basis.since ? `, ${formatPeriod(basis.since, basis.until)}` : '') +
		(missed.length ? ` (${missed.join(', ')})` : '');
}

