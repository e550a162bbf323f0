// What the reader is looking at, kept in the URL's fragment, so that links, reloading and Back work.

// Browsers refuse to change the URL as often as a drag would.
const PLACE_DELAY_MS = 150;

class Place {
	/** @param {() => void} onTravel called after Back, Forward or an edit of the URL */
	constructor(onTravel) {
		this.read();
		onpopstate = () => {
			this.read();
			onTravel();
		};
	}

	read() {
		clearTimeout(this.timer);
		this.lastMove = this.timer = null;
		/** @type {Object<string, string|undefined>} */
		this.fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
	}

	get fragment() {
		return `#${new URLSearchParams(Object.entries(this.fields).filter(([, value]) => value !== undefined))}`;
	}

	flush() {
		if (this.timer)
			history.replaceState(null, '', this.fragment);
		clearTimeout(this.timer);
		this.timer = null;
	}

	/**
	 * @param {Object<string, string|undefined>} changes
	 * @param {string} [move] moves of one kind in a row are a single step for Back
	 */
	write(changes, move) {
		if (Object.entries(changes).every(([key, value]) => this.fields[key] === value))
			return;
		const continues = move && move === this.lastMove;
		if (!continues)
			this.flush();
		Object.assign(this.fields, changes);
		this.lastMove = move;
		if (continues)
			this.timer ??= setTimeout(() => this.flush(), PLACE_DELAY_MS);
		else
			history.pushState(null, '', this.fragment);
	}
}
