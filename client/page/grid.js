// Addresses laid out as rows of cells, leaving out the rows that hold no code.

class Grid {
	/**
	 * @param {Extent[]} code
	 * @param {number} cellBytes
	 * @param {number} columns
	 * @param {number} [shift] cells by which everything is moved to the right
	 */
	constructor(code, cellBytes, columns, shift = 0) {
		this.cellBytes = cellBytes;
		this.columns = columns;
		this.rowBytes = cellBytes * columns;
		this.origin = -shift * cellBytes;
		// Each run of rows without a gap: its first offset, and the number of its first row.
		this.runStarts = [];
		this.runRows = [];
		this.rows = 0;
		let covered = -Infinity;
		for (const { start, end } of code) {
			const first = start - (start - this.origin) % this.rowBytes;
			if (first > covered) {
				this.runStarts.push(covered = first);
				this.runRows.push(this.rows);
			}
			const added = Math.ceil((end - covered) / this.rowBytes);
			this.rows += added;
			covered += added * this.rowBytes;
		}
	}

	/** The first offset of a cell. @type {(row: number, column?: number) => number} */
	offsetAt(row, column = 0) {
		const run = countBelow(this.runRows, row + 1) - 1;
		return this.runStarts[run] + (row - this.runRows[run]) * this.rowBytes + column * this.cellBytes;
	}

	/** How far into the grid an offset is, in rows. One in a gap goes to the end of its run. @param {number} offset */
	position(offset) {
		const run = Math.max(countBelow(this.runStarts, offset + 1) - 1, 0), first = this.runRows[run];
		const end = (this.runRows[run + 1] ?? this.rows) - 0.5 / this.columns;
		return clamp(first + (offset - this.runStarts[run]) / this.rowBytes, first, end);
	}

	/** @type {(offset: number) => {row: number, column: number}} */
	cellOf(offset) {
		const position = this.position(offset);
		return { row: Math.floor(position), column: Math.floor(position % 1 * this.columns) };
	}
}

