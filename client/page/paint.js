// Drawing on a canvas in CSS pixels, sharply at any resolution, with the colours of the theme.

const RAMP_STEPS = 64;

class Painter {
	/** Clears the canvas. @param {HTMLCanvasElement} canvas */
	constructor(canvas) {
		const style = getComputedStyle(canvas), variable = name => style.getPropertyValue(`--${name}`).trim();
		this.width = canvas.clientWidth;
		this.height = canvas.clientHeight;
		canvas.width = Math.round(this.width * devicePixelRatio);
		canvas.height = Math.round(this.height * devicePixelRatio);
		this.context = canvas.getContext('2d');
		this.context.scale(devicePixelRatio, devicePixelRatio);
		this.context.textBaseline = 'middle';
		/** @type {Object<string, string>} */
		this.theme = Object.fromEntries(['card', 'line', 'text', 'quiet', 'accent', 'cold', 'dead', 'blue', 'sans', 'mono']
			.map(name => [name, variable(name)]));
		const stops = variable('ramp').split(' ').map(hex => [1, 3, 5].map(at => parseInt(hex.substr(at, 2), 16)));
		this.ramp = Array.from({ length: RAMP_STEPS }, (_, step) => {
			const at = step / (RAMP_STEPS - 1) * (stops.length - 1), low = Math.min(Math.floor(at), stops.length - 2);
			return `rgb(${stops[low].map((part, i) => Math.round(part + (stops[low + 1][i] - part) * (at - low)))})`;
		});
	}

	/** A value's colour on a logarithmic scale. @type {(value: number, low: number, high: number) => string} */
	heat(value, low, high) {
		const fraction = high > low ? Math.log(value / low) / Math.log(high / low) : 1;
		return this.ramp[Math.round(clamp(fraction, 0, 1) * (RAMP_STEPS - 1))];
	}

	/** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
	box(colour, x, y, width, height) {
		const snap = value => Math.round(value * devicePixelRatio) / devicePixelRatio;
		this.context.fillStyle = colour;
		this.context.fillRect(snap(x), snap(y), snap(x + width) - snap(x), snap(y + height) - snap(y));
	}

	/** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
	frame(colour, x, y, width, height) {
		this.context.strokeStyle = colour;
		this.context.lineWidth = 2;
		this.context.strokeRect(Math.round(x), Math.round(y), Math.round(width), Math.round(height));
	}

	/**
	 * Text, cut to fit into `room`.
	 * @param {string} text
	 * @param {number} x
	 * @param {number} y
	 * @param {{align?: CanvasTextAlign, colour?: string, font?: 'sans'|'mono', room?: number, isName?: boolean}} [options]
	 * @returns {number} its width
	 */
	label(text, x, y, { align = 'left', colour = 'quiet', font = 'sans', room = this.width, isName = false } = {}) {
		const context = this.context, widthOf = shown => context.measureText(shown).width;
		context.font = `11px ${this.theme[font]}`;
		context.textAlign = align;
		context.fillStyle = this.theme[colour];
		if (isName && (text.length > 200 || widthOf(text) > room))
			text = bareName(text);
		const keepsEnd = isName && hasScope(text);
		let shown = keepsEnd ? text.slice(-200) : text.slice(0, 200);
		for (let kept = Math.ceil(shown.length * room / widthOf(shown)); widthOf(shown) > room && kept > 0; kept--)
			shown = keepsEnd ? `\u2026${text.slice(Math.max(text.length - kept + 1, 0))}` : `${text.slice(0, kept - 1)}\u2026`;
		context.fillText(shown, x, y);
		return widthOf(shown);
	}
}

