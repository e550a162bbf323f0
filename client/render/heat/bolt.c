/* The files of llvm-bolt-heatmap. docs/reference/heatmap.md lists where they differ from that tool's, and why. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "client/render/heat/heatmap.h"
#include "common/base/io.h"
#include "common/base/side_job.h"
#include "common/base/text/quantity.h"
#include "common/model/profile.h"

#define MAX_PICTURE_CELLS (64 * MIB)
#define MAX_EMPTY_ROWS 32
#define MIN_RULER_DIGITS 5
#define LEVELS 6
/* A write to a file costs much the same whatever its size. */
#define WRITE_BYTES (128 * KIB)
/* For a double as "%.4f". */
#define REAL_BYTES 320
#define PLAIN "\033[0m"

static const char colours[LEVELS][sizeof("\033[0;37m")] = {
	"\033[0;37m", "\033[0;37m", "\033[0;36m", "\033[0;32m", "\033[0;33m", "\033[0;31m",
};

struct cell {
	uint64_t index, count;
};

DEFINE_VEC(cells, struct cell)

struct lettered_section {
	uint64_t start, end;
	const char *name;
	bool hot;
};

struct picture {
	FILE *out;
	uint64_t block_size, line_size;
	uint64_t limits[LEVELS];
	int address_digits;
	struct cells cells;
	struct bytes text, digits; /* not yet written, and of the row in hand */
	VEC(struct lettered_section) sections;
};

static void picture_clear(struct picture *picture)
{
	cells_clear(&picture->cells);
	bytes_clear(&picture->text);
	bytes_clear(&picture->digits);
	vec_clear(&picture->sections);
}

static void write_text(FILE *out, struct bytes *text, size_t at_least)
{
	if (text->count < at_least)
		return;
	fwrite(text->items, 1, text->count, out);
	text->count = 0;
}

/* Passes a number and the character after it. */
static uint64_t take_number(const char **text)
{
	uint64_t number = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + (uint64_t)(**text - '0');
	*text += **text != '\0';
	return number;
}

static struct cells read_cells(const json_t *level)
{
	uint64_t block_size = MAX(json_get_count(level, "block_size"), 1);
	const char *packed = json_get_text(level, "buckets");
	struct cells cells = { 0 };

	/* The buckets are either packed into a text or an array of pairs, so one of these loops has nothing to do. */
	for (uint64_t index = 0; *packed;) {
		index += take_number(&packed);
		vec_push(&cells, (struct cell){ index, take_number(&packed) });
	}
	json_each(pair, json_object_get(level, "buckets"))
		vec_push(&cells, (struct cell){ json_address_value(json_array_get(pair, 0)) / block_size,
						(uint64_t)json_integer_value(json_array_get(pair, 1)) });
	return cells;
}

static char letter_at(size_t position)
{
	return (char)('a' + position % 26);
}

/* Of the sections with heat that the cell touches, the one that fills most of it. */
static char letter_of(const struct picture *picture, const struct cell *cell)
{
	uint64_t first = cell->index * picture->block_size, most = 0;
	uint64_t last = first + MIN(picture->block_size - 1, UINT64_MAX - first);
	char letter = '?';

	for (size_t i = vec_upper_bound(&picture->sections, end, first);
	     i < picture->sections.count && picture->sections.items[i].start <= last; i++) {
		const struct lettered_section *section = &picture->sections.items[i];
		uint64_t overlap = MIN(section->end - 1, last) - MAX(section->start, first) + 1;

		if (section->hot && overlap > most) {
			most = overlap;
			letter = letter_at(i);
		}
	}
	return letter;
}

static int level_of(const struct picture *picture, uint64_t count)
{
	int level = 0;

	while (level < LEVELS - 1 && count > picture->limits[level])
		level++;
	return level;
}

static void print_legend(const struct picture *picture)
{
	FILE *out = picture->out;
	int name_width = 10;

	fputs("Legend:\n\nRanges:\n", out);
	for (int i = 0; i < LEVELS; i++)
		fprintf(out, "  %s%c" PLAIN " : (%" PRIu64 ", %" PRIu64 "] level %d\n", colours[i], i ? 'O' : 'o',
			i ? picture->limits[i - 1] : 0, picture->limits[i], i + 1);
	fputs("\nSections:\n", out);
	vec_each(section, &picture->sections) {
		char letter = letter_at((size_t)(section - picture->sections.items));

		fprintf(out, "  %c/%c : %-*s 0x%08" PRIx64 "-0x%08" PRIx64 "\n", letter, toupper(letter), name_width,
			section->name, section->start, section->end);
	}
	fputs("  ?   : outside every section\n\n", out);
}

/* The hex digits of each column's offset in its row, most significant first, each where it changes. */
static void print_ruler(const struct picture *picture)
{
	uint64_t widest = (picture->line_size - 1) * picture->block_size;
	int digits = MAX(MIN_RULER_DIGITS, (int)strlen(format_address(widest).text) - 2);

	for (int shift = 4 * (digits - 1); shift >= 0; shift -= 4) {
		unsigned previous = 16;

		fprintf(picture->out, "%*s", picture->address_digits + 4, "");
		for (uint64_t column = 0; column < picture->line_size; column++) {
			unsigned digit = (column * picture->block_size >> shift) & 15;

			fputc(digit == previous ? ' ' : "0123456789abcdef"[digit], picture -> out);
			previous = digit;
		}
		fputc('\n', picture->out);
	}
}

static void append_repeated(struct bytes *text, char character, size_t count)
{
	vec_reserve(text, count);
	memset(text->items + text->count, character, count);
	text->count += count;
}

/* Prints a row, with the levels of its cells as digits under it. Returns the first cell of a later row. */
static size_t print_row(struct picture *picture, uint64_t row, size_t next)
{
	struct bytes *text = &picture->text, *digits = &picture->digits;
	uint64_t first = row * picture->line_size, column = 0;
	char label[sizeof("0x0123456789abcdef: ")];

	snprintf(label, sizeof(label), "0x%0*" PRIx64 ": ", picture->address_digits, first * picture->block_size);
	bytes_append(text, label, strlen(label));
	digits->count = 0;
	for (; next < picture->cells.count; next++) {
		const struct cell *cell = &picture->cells.items[next];

		if (cell->index - first >= picture->line_size)
			break;

		int level = level_of(picture, cell->count);
		char letter = letter_of(picture, cell);
		uint64_t gap = MAX(cell->index - first, column) - column;

		append_repeated(text, '.', gap);
		bytes_append(text, colours[level], sizeof(colours[level]) - 1);
		vec_push(text, (uint8_t)(level ? toupper(letter) : letter));
		bytes_append(text, PLAIN, strlen(PLAIN));
		append_repeated(digits, ' ', gap + (column ? 0 : (size_t)picture->address_digits + 4));
		vec_push(digits, (uint8_t)('1' + level));
		column += gap + 1;
	}
	append_repeated(text, '.', MAX(picture->line_size, column) - column);
	vec_push(text, '\n');
	append_repeated(digits, '\n', column > 0);
	bytes_append(text, digits->items, digits->count);
	write_text(picture->out, text, WRITE_BYTES);
	return next;
}

/* Rows without heat between the row of cell `i` and that of the cell before. */
static uint64_t empty_rows_before(const struct picture *picture, size_t i)
{
	const struct cell *cells = picture->cells.items;
	uint64_t step = i ? cells[i].index / picture->line_size - cells[i - 1].index / picture->line_size : 0;

	return step ? step - 1 : 0;
}

static bool too_large(const struct picture *picture)
{
	const struct cell *cells = picture->cells.items;
	uint64_t rows = 1;

	for (size_t i = 1; i < picture->cells.count; i++) {
		uint64_t empty = empty_rows_before(picture, i);

		rows += (empty > MAX_EMPTY_ROWS ? 0 : empty) +
			(cells[i].index / picture->line_size != cells[i - 1].index / picture->line_size);
	}
	return rows * (picture->line_size + (uint64_t)picture->address_digits) > MAX_PICTURE_CELLS;
}

/* `level` has a block size and buckets. */
static int print_picture(FILE *out, const json_t *binary, const json_t *level, uint64_t line_size, struct error *err)
{
	CLEANUP(picture_clear)
	struct picture picture = {
		.out = out,
		.block_size = MAX(json_get_count(level, "block_size"), 1),
		.line_size = line_size,
		.cells = read_cells(level),
	};
	uint64_t limit = json_get_count(binary, "total");

	if (!picture.cells.count)
		return error_set(err, -ENODATA, "%s has no samples at those addresses; widen them",
				 json_get_text(binary, "path"));
	picture.address_digits = vec_last(&picture.cells)->index * picture.block_size > UINT32_MAX ? 16 : 8;
	if (too_large(&picture))
		return error_set(err, -EFBIG,
				 "the picture would have over %s cells; raise --block-size or lower --line-size",
				 format_count(MAX_PICTURE_CELLS).text);
	/* Tenths of the total, where BOLT takes roots of the largest bucket: a level means the same in every map. */
	for (int at = LEVELS - 1; at >= 0; at--, limit /= 10)
		picture.limits[at] = MAX(limit, (uint64_t)at + 1);
	json_each(section, json_object_get(binary, "sections"))
		vec_push(&picture.sections,
			 (struct lettered_section){ json_get_address(section, "start"),
						    json_get_address(section, "end"), json_get_text(section, "name"),
						    json_get_count(section, "count") > 0 });

	print_legend(&picture);
	print_ruler(&picture);
	for (size_t next = 0; next < picture.cells.count;) {
		uint64_t row = picture.cells.items[next].index / line_size, empty = empty_rows_before(&picture, next);

		if (empty > MAX_EMPTY_ROWS)
			vec_push(&picture.text, '\n');
		for (; empty && empty <= MAX_EMPTY_ROWS; empty--)
			print_row(&picture, row - empty, next);
		next = print_row(&picture, row, next);
	}
	write_text(out, &picture.text, 1);
	return 0;
}

/* These two write backwards from `end`, and return where they began. */
static inline char *prepend_decimal(char *end, uint64_t value, int min_digits)
{
	for (; min_digits > 0 || value; min_digits--, value /= 10)
		*--end = (char)('0' + value % 10);
	return end;
}

/* What ", %.4f" prints, at a tenth of the cost. */
static inline char *prepend_real(char *end, double value)
{
	double scaled = value * 1e4, rounded = rint(scaled);

	/* A product that seems to be halfway may have been rounded there. Its error tells from which side. */
	if (fabs(scaled - rounded) == 0.5 && fma(value, 1e4, -scaled) != 0)
		rounded = scaled + copysign(0.5, fma(value, 1e4, -scaled));
	if (scaled >= 0 && scaled < 0x1p51) {
		end = prepend_decimal(end, (uint64_t)(int64_t)rounded % 10000, 4);
		*--end = '.';
		end = prepend_decimal(end, (uint64_t)(int64_t)rounded / 10000, 1);
	} else {
		CLEANUP(freep) char *printed = xasprintf("%.4f", value);

		for (size_t left = strlen(printed); left;)
			*--end = printed[--left];
	}
	*--end = ' ';
	*--end = ',';
	return end;
}

/* How many cells have each count, which is in `from`. There are far fewer of those to sort than cells. */
static struct counts count_histogram(const struct cells *cells)
{
	struct count_table table = { 0 };

	vec_each(cell, cells)
		count_table_add(&table, &(struct count){ .from = cell->count, .count = 1 });
	return count_table_finish(&table);
}

struct cdf {
	FILE *out;
	const json_t *binary;
};

static void print_cdf(void *context)
{
	FILE *out = ((const struct cdf *)context)->out;
	const json_t *binary = ((const struct cdf *)context)->binary;
	CLEANUP(cells_clear) struct cells cells = read_cells(binary);
	CLEANUP(counts_clear) struct counts histogram = count_histogram(&cells);
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	char line[3 * REAL_BYTES], *const end = line + sizeof(line) - 1;
	double block_kib = json_get_real(binary, "block_size") / 1024, total = 0, sum = 0;
	uint64_t rank = 0;

	vec_each(cell, &cells)
		total += (double)cell->count;
	fputs("Bucket counts, Size (KB), CDF (%)\n", out);
	for (size_t at = histogram.count; at-- > 0;) {
		for (uint64_t left = histogram.items[at].count; left; left--) {
			sum += (double)histogram.items[at].from;
			rank++;

			const char *start = prepend_decimal(
				prepend_real(prepend_real(end, 100 * sum / total), (double)rank * block_kib), rank, 1);
			bytes_append(&text, start, (size_t)(end - start));
			vec_push(&text, '\n');
			write_text(out, &text, WRITE_BYTES);
		}
	}
	write_text(out, &text, 1);
}

/* Escapes what would end the field, and a first character that a spreadsheet would take for a formula's. */
static void print_section_row(FILE *out, const json_t *section)
{
	const char *name = json_get_text(section, "name");

	for (const char *at = name; *at; at++)
		if (strchr(at == name ? ",\"=+-@" : ",\"", *at))
			fprintf(out, "\\x%02x", *at);
		else
			fputc(*at, out);
	fprintf(out, ", %s, %s, %.4f, %.4f, %.4f\n", json_get_text(section, "start"), json_get_text(section, "end"),
		json_get_real(section, "hotness"), json_get_real(section, "utilization"),
		json_get_real(section, "partition_score"));
}

static void print_section_hotness(FILE *out, const json_t *binary)
{
	const json_t *outside = json_object_get(binary, "outside_sections");

	fputs("Section Name, Begin Address, End Address, Percentage Hotness, Utilization Pct, Partition Score\n", out);
	json_each(section, json_object_get(binary, "sections"))
		print_section_row(out, section);
	if (json_object_get(binary, "hot_text"))
		print_section_row(out, json_object_get(binary, "hot_text"));
	if (json_get_count(outside, "count"))
		fprintf(out, "[unmapped], 0x0, 0x0, %.4f, 0, 0\n", json_get_real(outside, "hotness"));
}

struct outputs {
	VEC_FIELDS(struct output);
};

static void outputs_clear(struct outputs *outputs)
{
	vec_each(output, outputs)
		output_clear(output);
	vec_clear(outputs);
}

/* NULL on failure. */
static FILE *open_next(struct outputs *outputs, const char *prefix, const char *suffix, struct error *err)
{
	CLEANUP(freep) char *path = xasprintf("%s%s", prefix, suffix);

	vec_push(outputs, (struct output){ 0 });
	return output_open(vec_last(outputs), path, err) < 0 ? NULL : vec_last(outputs)->file;
}

int heatmap_write_bolt(const json_t *binary, const char *prefix, uint64_t line_size, struct error *err)
{
	CLEANUP(outputs_clear) struct outputs outputs = { 0 };
	FILE *out = open_next(&outputs, prefix, "", err);
	struct cdf cdf = { out ? open_next(&outputs, prefix, ".csv", err) : NULL, binary };
	CLEANUP(side_job_cancel) struct side_job cdf_job = { print_cdf, &cdf };

	if (!cdf.out)
		return err->code;
	side_job_start(&cdf_job);
	if (print_picture(out, binary, binary, line_size, err) < 0)
		return err->code;
	json_each(level, json_object_get(binary, "zoom")) {
		CLEANUP(freep) char *suffix = xasprintf("-%" PRIu64, json_get_count(level, "block_size"));

		out = open_next(&outputs, prefix, suffix, err);
		if (!out || print_picture(out, binary, level, line_size, err) < 0)
			return err->code;
	}
	out = open_next(&outputs, prefix, "-section-hotness.csv", err);
	if (!out)
		return err->code;
	print_section_hotness(out, binary);
	side_job_finish(&cdf_job);
	vec_each(output, &outputs)
		if (output_commit(output, err) < 0)
			return err->code;
	return 0;
}
