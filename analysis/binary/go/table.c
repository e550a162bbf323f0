#include "analysis/binary/go/table.h"

#include "analysis/binary/go/module.h"

#define ABSENT UINT32_MAX
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define FLAG_ASSEMBLY 4
#define VALUES_OF_INLINING 2 /* PCDATA_InlTreeIndex */
#define DATA_OF_INLINING 3   /* FUNCDATA_InlTree */
#define READ_AHEAD_BYTES (16 * KIB)
/* Far above what the compiler writes. They keep the cost linear. */
#define CALLS_PER_BYTE_MAX 16
#define NAME_USES_MAX 4
#define FRAMES_MAX 1024

struct go_table {
	const struct elf_file *file;
	struct go_module module;
	struct bytes bytes; /* all the parts */
	struct go_functions functions;
	struct read_ahead read;
	const struct go_function *decoded; /* whose body this is, or NULL */
	struct go_body body;
	bool body_is_whole;
	uint8_t wrapper_kind;
};

/* runtime._func. The tables of values are offsets into GO_VALUES, and 0 stands for none. */
struct details {
	uint32_t entry, name, defer_return, package, start_line;
	uint32_t stack_sizes, files, lines, calls;
	uint32_t tree; /* or ABSENT */
	uint8_t kind, flags;
};

/* Steps through a table of values. Each value holds up to `end`, an offset into the function. */
struct values {
	struct cursor c;
	uint64_t end;
	uint32_t value;
};

static struct cursor part_at(const struct go_table *table, enum go_part part, uint64_t offset)
{
	const uint64_t *starts = table->module.starts;
	struct cursor c = cursor_over(table->bytes.items + (starts[part] - starts[0]), starts[part + 1] - starts[part]);

	cursor_take(&c, offset, 1);
	return c;
}

/* NULL unless a string begins there. Both parts with strings are known to end in a NUL. */
static const char *string_at(const struct go_table *table, enum go_part part, uint32_t offset)
{
	const struct cursor c = part_at(table, part, offset);

	return c.bad || !c.left || (offset && c.pos[-1]) ? NULL : (const char *)c.pos;
}

static uint32_t take_item(struct cursor *c, uint32_t count, uint32_t wanted, uint32_t otherwise)
{
	struct cursor items = *c;

	cursor_take(c, count, sizeof(uint32_t));
	cursor_take(&items, wanted, sizeof(uint32_t));
	return wanted < count ? cursor_u32(&items) : otherwise;
}

static bool read_details(const struct go_table *table, uint32_t offset, struct details *ret)
{
	struct cursor c = part_at(table, GO_FUNCTIONS, offset);

	ret->entry = cursor_u32(&c);
	ret->name = cursor_u32(&c);
	cursor_u32(&c); /* the size of the arguments */
	ret->defer_return = cursor_u32(&c);
	ret->stack_sizes = cursor_u32(&c);
	ret->files = cursor_u32(&c);
	ret->lines = cursor_u32(&c);

	const uint32_t value_tables = cursor_u32(&c);

	ret->package = cursor_u32(&c);
	ret->start_line = table->module.has_start_lines ? cursor_u32(&c) : 0;
	ret->kind = cursor_u8(&c);
	ret->flags = cursor_u8(&c);
	cursor_u8(&c);

	const uint8_t data_items = cursor_u8(&c);

	ret->calls = take_item(&c, value_tables, VALUES_OF_INLINING, 0);
	ret->tree = take_item(&c, data_items, DATA_OF_INLINING, ABSENT);
	return !c.bad;
}

static struct values values_at(const struct go_table *table, uint32_t offset)
{
	return (struct values){ part_at(table, GO_VALUES, offset), offset ? 0 : UINT64_MAX, ABSENT };
}

/* A step is a zigzag change of the value, and a length. No change ends the table, except as the first step. */
static bool values_next(const struct go_table *table, struct values *values)
{
	const uint32_t change = (uint32_t)cursor_uleb(&values->c);
	const uint32_t length = change || !values->end ? (uint32_t)cursor_uleb(&values->c) : 0;

	values->value += -(change & 1) ^ (change >> 1);
	values->end += (uint64_t)length * table->module.instruction_step;
	return length;
}

/* The list has only starts. The stack sizes end where the code does, before the padding. */
static uint32_t size_of(const struct go_table *table, const struct details *details, uint32_t room)
{
	struct values sizes = values_at(table, details->stack_sizes);

	while (sizes.end < room && values_next(table, &sizes))
		continue;
	return sizes.end && sizes.end < room ? (uint32_t)sizes.end : room;
}

static bool is_code(const struct elf_file *file, uint64_t start, uint64_t end)
{
	vec_each(segment, &file->segments)
		if (start >= segment->vaddr && start < end && end - segment->vaddr <= segment->size)
			return true;
	return false;
}

/* Wrappers are the last kind of function. Its number changes with the version, and every program has some. */
static void mark_wrappers(struct go_table *table, uint8_t last_kind)
{
	struct details details;

	table->wrapper_kind = last_kind;
	vec_each(function, &table->functions)
		function->is_wrapper =
			last_kind && read_details(table, function->details, &details) && details.kind == last_kind;
}

/* The list has the start of each function and where its details are, and then the end of the last. */
static bool read_functions(struct go_table *table)
{
	const struct go_module *module = &table->module;
	struct cursor c = part_at(table, GO_FUNCTIONS, 0);
	uint64_t name_bytes = 0;
	uint32_t entry = cursor_u32(&c);
	uint8_t last_kind = 0;

	for (uint64_t i = 0; i < module->function_count; i++) {
		const uint32_t offset = cursor_u32(&c), next = cursor_u32(&c);
		struct details details;

		if (c.bad || next < entry || !read_details(table, offset, &details) || details.entry != entry)
			return false;

		const char *name = string_at(table, GO_NAMES, details.name);

		if (!name || (name_bytes += strlen(name)) / NAME_USES_MAX > table->bytes.count)
			return false;
		if (next > entry && *name)
			vec_push(&table->functions, { .vaddr = module->text + entry,
						      .name = name,
						      .size = size_of(table, &details, next - entry),
						      .package = details.package,
						      .start_line = details.start_line,
						      .details = offset,
						      .is_foreign = !details.stack_sizes,
						      .is_assembly = details.flags & FLAG_ASSEMBLY,
						      .defers = details.defer_return,
						      .is_outermost = details.flags & FLAG_TOP_FRAME,
						      .switches_stacks = details.flags & FLAG_WRITES_SP });
		last_kind = MAX(last_kind, details.kind);
		entry = next;
	}
	mark_wrappers(table, last_kind);
	/* If another linker has moved pieces of a very large text apart, the offsets do not give addresses. */
	return module->text + entry == module->text_end;
}

static bool ends_in_nul(const struct go_table *table, enum go_part part)
{
	const struct cursor c = part_at(table, part, 0);

	return c.left && !c.pos[c.left - 1];
}

static bool read_table(struct go_table *table)
{
	const struct go_module *module = &table->module;
	const uint64_t size = module->starts[GO_PARTS] - module->starts[0];

	return module->function_count <= LAYOUT_FUNCTIONS_MAX && is_code(table->file, module->text, module->text_end) &&
	       elf_file_load(table->file, module->starts[0], size, &table->bytes).left == size &&
	       ends_in_nul(table, GO_NAMES) && ends_in_nul(table, GO_PATHS) && read_functions(table);
}

static void go_table_free(struct go_table *table)
{
	bytes_clear(&table->bytes);
	bytes_clear(&table->read.bytes);
	go_functions_clear(&table->functions);
	vec_clear(&table->body.stretches);
	vec_clear(&table->body.calls);
	free(table);
}

struct go_table *go_table_of(struct elf_file *file)
{
	struct go_module module;

	if (!file->go_tried && go_module_find(file, &module)) {
		file->go = xcalloc(1, sizeof(*file->go));
		*file->go = (struct go_table){ .file = file, .module = module };
		file->free_go = go_table_free;
		if (!read_table(file->go))
			go_table_free(TAKE(file->go));
	}
	file->go_tried = true;
	return file->go;
}

const struct go_functions *go_table_functions(const struct go_table *table)
{
	return &table->functions;
}

void go_table_walk_frame_sizes(const struct go_table *table, const struct go_function *function,
			       void (*visit)(void *context, uint64_t vaddr, uint32_t size), void *context)
{
	struct details details;

	if (!read_details(table, function->details, &details))
		return;

	struct values sizes = values_at(table, details.stack_sizes);
	for (uint64_t at = 0; at < function->size && values_next(table, &sizes); at = sizes.end)
		visit(context, function->vaddr + at, sizes.value);
}

static const char *path_of(const struct go_table *table, uint32_t package, uint32_t number)
{
	struct cursor c = part_at(table, GO_PACKAGE_FILES, ((uint64_t)package + number) * sizeof(uint32_t));
	const uint32_t offset = cursor_u32(&c);

	return c.bad ? NULL : string_at(table, GO_PATHS, offset);
}

/* runtime.inlinedCall. Before Go 1.20 it also had the place of the call, which its site gives as well. */
static bool read_call(struct go_table *table, const struct go_function *function, uint64_t tree)
{
	const bool is_new = table->module.has_start_lines;
	const size_t size = is_new ? 16 : 20;
	struct cursor c = elf_file_read_ahead(table->file, &table->read, tree + table->body.calls.count * size, size,
					      READ_AHEAD_BYTES);

	cursor_take(&c, is_new ? 0 : 2, 1);

	const uint8_t kind = cursor_u8(&c);

	cursor_take(&c, is_new ? 3 : 9, 1);

	const char *name = string_at(table, GO_NAMES, cursor_u32(&c));
	const uint32_t site = cursor_u32(&c), start_line = is_new ? cursor_u32(&c) : 0;

	vec_push(&table->body.calls, { name, function->vaddr + site, start_line, kind && kind == table->wrapper_kind });
	return !c.bad && name && *name && site < function->size;
}

static bool read_body(struct go_table *table, const struct go_function *function)
{
	struct go_body *body = &table->body;
	struct details details;
	uint64_t calls = 0;

	body->stretches.count = body->calls.count = 0;
	if (function->is_foreign || !read_details(table, function->details, &details))
		return false;

	struct values file = values_at(table, details.files), line = values_at(table, details.lines),
		      call = values_at(table, details.calls);

	for (uint64_t at = 0; at < function->size; at = MIN(MIN(file.end, line.end), call.end)) {
		if ((file.end == at && !values_next(table, &file)) || (line.end == at && !values_next(table, &line)) ||
		    (call.end == at && !values_next(table, &call)))
			return false;
		vec_push(&body->stretches, { function->vaddr + at, path_of(table, details.package, file.value),
					     line.value == ABSENT ? 0 : line.value, call.value });
		calls = MAX(calls, (uint32_t)(call.value + 1));
	}
	if (calls && (details.tree == ABSENT || !table->module.function_data))
		return false;
	while (body->calls.count < calls)
		if (calls / CALLS_PER_BYTE_MAX > function->size ||
		    !read_call(table, function, table->module.function_data + details.tree))
			return false;
	return true;
}

const struct go_body *go_table_body(struct go_table *table, const struct go_function *function)
{
	if (table->decoded != function)
		table->body_is_whole = read_body(table, function);
	table->decoded = function;
	return table->body_is_whole ? &table->body : NULL;
}

const struct go_stretch *go_body_at(const struct go_body *body, uint64_t vaddr)
{
	return &body->stretches.items[vec_upper_bound(&body->stretches, vaddr, vaddr) - 1];
}

/* Leaves the function that holds the address decoded. */
static const struct go_stretch *find_stretch(struct go_table *table, uint64_t vaddr)
{
	const struct go_function *function = table ? sorted_find_holder(&table->functions, vaddr) : NULL;
	const struct go_body *body = function ? go_table_body(table, function) : NULL;

	return body ? go_body_at(body, vaddr) : NULL;
}

bool go_table_line(struct go_table *table, uint64_t vaddr, struct source_line *ret)
{
	const struct go_stretch *at = find_stretch(table, vaddr);

	if (!at || !at->file)
		return false;
	*ret = (struct source_line){
		.file = at->file,
		.line = at->line,
		.end = at == vec_last(&table->body.stretches) ? table->decoded->vaddr + table->decoded->size
							      : at[1].vaddr,
	};
	return true;
}

static bool list_frames(struct go_table *table, uint64_t vaddr, bool all, struct source_frames *frames)
{
	const struct go_stretch *at = find_stretch(table, vaddr);

	frames->count = 0;
	if (!at)
		return false;
	for (size_t depth = 0; at->call != GO_NOT_INLINED && depth < FRAMES_MAX; depth++) {
		const struct go_call *call = &table->body.calls.items[at->call];

		if (all || !call->is_wrapper)
			vec_push(frames, { call->name, at->file, call->start_line, at->line });
		at = go_body_at(&table->body, call->site);
	}
	if (all || !(table->decoded->is_wrapper || streq(table->decoded->name, "runtime.goexit")))
		vec_push(frames, { table->decoded->name, at->file, table->decoded->start_line, at->line });
	if (!frames->count)
		return true;
	for (struct source_frame *outer = frames->items, *inner = vec_last(frames); outer < inner; outer++, inner--) {
		const struct source_frame moved = *outer;

		*outer = *inner;
		*inner = moved;
	}
	return true;
}

bool go_table_frames(struct go_table *table, uint64_t vaddr, struct source_frames *frames)
{
	return list_frames(table, vaddr, true, frames);
}

bool go_table_traceback(struct go_table *table, uint64_t vaddr, struct source_frames *frames)
{
	return list_frames(table, vaddr, false, frames);
}
