// The flame graph of the whole selection, with callers above what they call.

// The height of .frame in layout.css.
const FRAME_HEIGHT = 18;
const NARROWEST_FRAME_PIXELS = 2;

/**
 * @typedef {{index: number, name: string, binary: string, kind: string, inlined?: boolean, samples: number, share: number,
 *            self_share: number, cpu_seconds?: number, x: number, depth: number, parent?: Call,
 *            children: Call[]}} Call x is in shares
 */

/** Under one root, which comes first. @type {(part: Object) => Call[]} */
function listCalls({ stacks, tree }) {
	const calls = [{ index: 0, name: 'all', binary: '', kind: 'unmapped', samples: stacks.samples, share: 100, self_share: 0,
		x: 0, depth: 0, children: [] }];
	for (const node of tree.nodes) {
		const parent = calls[(node.parent ?? -1) + 1], before = parent.children.at(-1);
		calls.push({ ...node, ...tree.frames[node.frame], index: calls.length, parent, children: [], depth: parent.depth + 1,
			x: before ? before.x + before.share : parent.x });
		parent.children.push(calls.at(-1));
	}
	return calls;
}

/** The function whose machine code holds a call. @type {(call: Call) => Call} */
const hostOf = call => call.inlined ? hostOf(call.parent) : call;

class FlameView {
	/**
	 * Takes over the flame graph's elements.
	 * @param {Object} part the result of `stacks`
	 * @param {(path: string, name: string) => (() => void)|undefined} linkToMap
	 * @param {() => void} onMove called when the reader has zoomed
	 */
	constructor(part, linkToMap, onMove) {
		const { samples, complete, others } = part.stacks;
		showPart('flame-part', {
			basis: `From ${plural(samples, 'call stack')}, of which ${formatCount(complete)} are complete` +
				`${others.map(each => ` (${each.text}: ${formatCount(each.samples)})`).join('')}. Callers are above what they ` +
				'call, the kernel is blue, and inlined functions are pale. Click a frame to zoom, or use the arrows and Enter.',
		});
		this.basis = part.basis;
		this.linkToMap = linkToMap;
		this.calls = listCalls(part);
		this.root = this.calls[0];
		/** @type {Map<Call, HTMLElement>} */
		this.boxes = new Map();
		this.listen(onMove);
	}

	/** The frame that is zoomed in on, for the URL. @type {string|undefined} */
	get place() {
		return this.root.index ? String(this.root.index) : undefined;
	}

	set place(text) {
		this.root = this.calls[Number(text)] ?? this.calls[0];
		this.draw();
	}

	/** Outlines the frames of the function that the map has gone to. @type {(path?: string, name?: string) => void} */
	mark(path, name) {
		this.isMarked = call => call.binary === path && call.name === name && !call.inlined;
		for (const [call, box] of this.boxes)
			box.classList.toggle('marked', this.isMarked(call));
	}

	/** @param {Call} call */
	describe(call) {
		return [`${formatShare(call.share)} with what it calls`, `${formatShare(call.self_share)} in itself`,
			call.cpu_seconds && `CPU time ${formatCpu(this.basis, call.cpu_seconds)}`, plural(call.samples, 'stack')]
			.filter(Boolean).join(', ');
	}

	draw() {
		const { root } = this, graph = byId('flame'), least = root.share * NARROWEST_FRAME_PIXELS / graph.clientWidth;
		const shown = [root], hadFocus = graph.contains(document.activeElement);
		for (const call of shown)
			shown.push(...call.children.filter(child => child.share >= least));
		for (let call = root.parent; call; call = call.parent)
			shown.push(call);
		this.boxes = new Map(shown.map(call => [call, this.render(call)]));
		this.boxes.get(root).tabIndex = 0;
		graph.style.height = `${(shown.reduce((depth, call) => Math.max(depth, call.depth), 0) + 1) * FRAME_HEIGHT}px`;
		graph.replaceChildren(...this.boxes.values());
		graph.parentElement.scrollTop = (root.depth - 3) * FRAME_HEIGHT;
		if (hadFocus)
			this.boxes.get(root).focus({ preventScroll: true });

		const host = hostOf(root), link = this.linkToMap(host.binary, host.name);
		byId('flame-chosen').replaceChildren(...root.parent ? [entry(root.name, this.describe(root))] : []);
		byId('flame-to-map').onclick = link;
		byId('flame-to-map').disabled = !link;
		byId('flame-all').disabled = !root.parent;
	}

	/** @param {Call} call */
	render(call) {
		const { root } = this, isCaller = call.depth < root.depth;
		const box = element('button', `frame ${call.kind}`, bareName(call.name));
		box.classList.toggle('pale', Boolean(call.inlined));
		box.classList.toggle('caller', isCaller);
		box.classList.toggle('marked', Boolean(this.isMarked?.(call)));
		box.value = call.index;
		box.tabIndex = -1;
		box.style.top = `${call.depth * FRAME_HEIGHT}px`;
		box.style.left = isCaller ? '0' : `${100 * (call.x - root.x) / root.share}%`;
		box.style.width = isCaller ? '100%' : `${100 * call.share / root.share}%`;
		return box;
	}

	/** @param {() => void} onMove */
	listen(onMove) {
		const graph = byId('flame'), callOf = box => this.calls[box.value];
		const tipOf = call => call && [entry(call.name, basename(call.binary)), this.describe(call),
			...call.inlined ? [`Inlined into ${bareName(hostOf(call).name)}`] : []];
		const zoom = index => {
			hideTip();
			this.place = index;
			onMove();
		};
		tipOnHover(graph, (x, y, under) => tipOf(callOf(under)));
		graph.onclick = event => callOf(event.target) && zoom(event.target.value);
		byId('flame-all').onclick = () => {
			zoom(0);
			this.boxes.get(this.root).focus();
		};
		graph.onkeydown = event => {
			const call = callOf(event.target), row = [...this.boxes.keys()].filter(each => each.depth === call.depth);
			const moves = { ArrowUp: call.parent, ArrowDown: call.children.find(child => this.boxes.has(child)),
				ArrowLeft: row[row.indexOf(call) - 1], ArrowRight: row[row.indexOf(call) + 1] };
			if (!Object.hasOwn(moves, event.key) || event.ctrlKey || event.metaKey || event.altKey)
				return;
			event.preventDefault();
			const next = moves[event.key] ?? call, box = this.boxes.get(next);
			event.target.tabIndex = -1;
			box.tabIndex = 0;
			box.focus();
			const { x, y } = box.getBoundingClientRect();
			showTip(graph, x, y, tipOf(next));
		};
	}
}
