// One binary's heat and functions, for any range of addresses in O(log n). Addresses are offsets from `base`.

const BLOCK_BYTES = 64;

/** How many of the sorted values are below `value`. @type {(sorted: ArrayLike<number>, value: number) => number} */
function countBelow(sorted, value) {
	let low = 0, high = sorted.length;
	while (low < high) {
		const middle = (low + high) >>> 1;
		if (sorted[middle] < value)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/** The sums of the first 0, 1, 2 and so on of the values. @param {ArrayLike<number>} values */
function runningSums(values) {
	const sums = new Float64Array(values.length + 1);
	for (let i = 0; i < values.length; i++)
		sums[i + 1] = sums[i] + values[i];
	return sums;
}

/** @typedef {{start: number, end: number}} Extent The end is not included. */

class Heat {
	/** @param {Object} binary one of `page.binaries` in docs/reference/json.md */
	constructor(binary) {
		const { blocks, functions, never_ran: neverRan } = binary;
		this.binary = binary;
		this.base = BigInt(binary.base);
		this.unit = binary.source === 'branches' ? 'count' : 'sample';
		this.blocks = runningSums(blocks.steps).subarray(1).map(index => index * BLOCK_BYTES);
		this.weights = blocks.weights ?? blocks.counts;
		this.countSums = runningSums(blocks.counts);
		this.weightSums = runningSums(this.weights);
		this.total = this.weightSums.at(-1);
		this.starts = runningSums(functions.steps).subarray(1);
		this.ends = this.starts.map((start, i) => start + functions.sizes[i]);
		this.shares = functions.shares;
		/** @type {(Extent & {name: string})[]} */
		this.sections = binary.sections
			.map(({ name, start, end }) => ({ name, start: this.offsetOf(start), end: this.offsetOf(end) }))
			.filter(section => section.end <= Number.MAX_SAFE_INTEGER);
		this.code = this.findCode();
		this.codeEnds = this.code.map(extent => extent.end);
		this.deadStarts = runningSums(neverRan.steps).subarray(1);
		this.deadSums = runningSums(neverRan.sizes);
	}

	/** Sections, and the functions and heat outside them, merged. @returns {Extent[]} */
	findCode() {
		const merge = extents => extents.reduce((merged, { start, end }) => {
			if (merged.length && start <= merged.at(-1).end + BLOCK_BYTES)
				merged.at(-1).end = Math.max(merged.at(-1).end, end);
			else
				merged.push({ start, end });
			return merged;
		}, []);
		return merge([
			...this.sections,
			...merge(Array.from(this.starts, (start, i) => ({ start, end: this.ends[i] }))),
			...merge(Array.from(this.blocks, start => ({ start, end: start + BLOCK_BYTES }))),
		].sort((a, b) => a.start - b.start));
	}

	/** @param {string} address */
	offsetOf(address) {
		return Number(BigInt(address) - this.base);
	}

	/** @param {number} offset */
	address(offset) {
		return `0x${(this.base + BigInt(Math.max(Math.floor(offset), 0))).toString(16)}`;
	}

	/** @param {number} index */
	name(index) {
		return this.binary.functions.names[index] || `fn_${this.address(this.starts[index]).slice(2)}`;
	}

	/** Over the blocks that a range touches. @type {(sums: Float64Array, start: number, end: number) => number} */
	sum(sums, start, end) {
		return sums[countBelow(this.blocks, end)] - sums[countBelow(this.blocks, start - BLOCK_BYTES + 1)];
	}

	/** In percent of the binary's heat. @type {(start: number, end: number) => number} */
	share(start, end) {
		return 100 * this.sum(this.weightSums, start, end) / this.total;
	}

	/** @type {(start: number, end: number) => boolean} */
	hasCode(start, end) {
		return this.code[countBelow(this.codeEnds, start + 1)]?.start < end;
	}

	/** The first function in a range, and the one after the last. @type {(start: number, end: number) => number[]} */
	overlap(start, end) {
		return [countBelow(this.ends, start + 1), countBelow(this.starts, end)];
	}

	/** The bytes of a range that never ran. @type {(start: number, end: number) => number} */
	deadBytes(start, end) {
		const below = offset => {
			const count = countBelow(this.deadStarts, offset);
			return count && Math.min(this.deadSums[count], this.deadSums[count - 1] + offset - this.deadStarts[count - 1]);
		};
		return below(end) - below(start);
	}

	/** @type {(start: number, end: number) => boolean} */
	isMostlyDead(start, end) {
		return this.deadBytes(start, end) > (end - start) / 2;
	}

	/**
	 * The functions in a range: by their heat there, as far as blocks can tell, and then by their bytes there.
	 * @type {(start: number, end: number, onlyHot?: boolean) => number[]}
	 */
	functionsIn(start, end, onlyHot = false) {
		const [first, after] = this.overlap(start, end), found = [];
		for (let index = first; index < after; index++) {
			const from = Math.max(start, this.starts[index]), to = Math.min(end, this.ends[index]);
			const share = this.shares[index] && Math.min(this.shares[index], this.share(from, to));
			if (share || !onlyHot)
				found.push({ index, share, bytes: to - from });
		}
		return found.sort((a, b) => b.share - a.share || b.bytes - a.bytes).map(each => each.index);
	}

	/** The functions whose names hold the text: those of that very name, and then the hottest. @param {string} text */
	find(text) {
		const wanted = text.toLowerCase(), found = [];
		for (let index = 0; index < this.starts.length; index++) {
			// Making up names takes time, and a stripped library has a hundred thousand.
			const name = wanted.startsWith('fn_') ? this.name(index) : this.binary.functions.names[index];
			if (name.toLowerCase().includes(wanted))
				found.push({ index, rank: this.shares[index] + (name === text ? 200 : 0) });
		}
		return found.sort((a, b) => b.rank - a.rank).map(each => each.index);
	}

	/** Where the hottest function of that very name starts, if there is one. @param {string} name */
	addressOf(name) {
		const [index] = this.find(name);
		return index !== undefined && this.name(index) === name ? this.address(this.starts[index]) : undefined;
	}

	/** @param {string} [address] */
	nameAt(address) {
		const offset = address ? this.offsetOf(address) : -1, [first, after] = this.overlap(offset, offset + 1);
		return first < after ? this.name(first) : undefined;
	}

	/** The shares of all cells of a size that have heat, from the least. @param {number} cellBytes */
	cellShares(cellBytes) {
		this.sharesBySize ??= new Map();
		if (!this.sharesBySize.has(cellBytes)) {
			const shares = new Float64Array(this.blocks.length);
			let count = 0, last = -1;
			this.blocks.forEach((start, i) => {
				const cell = Math.floor(start / cellBytes);
				count += cell !== last;
				last = cell;
				shares[count - 1] += 100 * this.weights[i] / this.total;
			});
			this.sharesBySize.set(cellBytes, shares.slice(0, count).sort());
		}
		return this.sharesBySize.get(cellBytes);
	}
}

