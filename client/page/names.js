// Function names cut down to a label. What says most of a C++, Rust or Go name is its end.

/** Without template arguments, return type and parameters. @param {string} name */
function bareName(name) {
	// The brackets of an operator open and close nothing.
	const plain = name.replace(/\[go\.shape\..*\]/, '[\u2026]');
	const tokens = plain.match(/\boperator\b(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\)|\[\])?|->|<impl |\w+|[^]/g) ?? [];
	let bare = '', start = 0, parameters = -1, isPastType = false, angles = 0, others = 0, inArguments = false;
	for (const token of tokens) {
		if (!angles && !others) {
			inArguments = token === '<' && bare !== '';
			if (token === '(' && /[^ .:!]/.test(bare.slice(-1)))
				parameters = bare.length;
			else if (token === ':')
				parameters = -1;
			isPastType ||= parameters >= 0 || /^operator\b/.test(token);
			if (token === ' ' && !isPastType)
				start = bare.length + 1;
		}
		others += '([{'.includes(token) - ')]}'.includes(token);
		angles += others ? 0 : (token[0] === '<') - (token === '>');
		bare += !inArguments ? token : angles ? '' : '<\u2026>';
	}
	if (angles || others)
		return name;
	return parameters < 0 ? bare : bare.slice(start, parameters).replace(/ ?<\u2026>$/, '');
}

/** A name without a scope, as in C, is best known by its start. @param {string} name */
const hasScope = name => /::|^[^.]*\.(?!(cold|part|isra|constprop|llvm|lto_priv)\b|\d)/.test(name);
