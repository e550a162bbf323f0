#include "collector/import/llvm/profile.h"

#include "collector/import/llvm/formats.h"
#include "common/base/cursor.h"

/* Room for a long comment, or for the longest of C++ names, before the lines that tell the format. */
#define HEAD_BYTES MIB

#define RAW_MAGIC_32 UINT64_C(0xff6c70726f665281)
#define INDEXED_MAGIC UINT64_C(0x8169666f72706cff)
/* "SPROF42", which a byte for the encoding follows. */
#define SAMPLE_MAGIC UINT64_C(0x5350524f463432)

/* Why we cannot read a binary profile that starts with these bytes, or NULL. */
static const char *refusal_of(const uint8_t *head, size_t size)
{
	struct cursor fixed = cursor_over(head, size), varying = fixed;
	const uint64_t magic = cursor_u64(&fixed), swapped = __builtin_bswap64(magic);

	if (magic == RAW_MAGIC_32 || swapped == RAW_MAGIC_32 || swapped == LLVM_RAW_MAGIC)
		return "it is the raw profile of a 32-bit or big-endian program; " LLVM_TEXT_WAY_OUT;
	if (magic == INDEXED_MAGIC)
		return "it is an indexed profile; " LLVM_TEXT_WAY_OUT;
	if (cursor_uleb(&varying) >> 8 == SAMPLE_MAGIC)
		return "it is a binary sample profile; convert it with `llvm-profdata merge --sample --text "
		       "FILE -o FILE.txt`";
	return NULL;
}

/* False if it is of no kind that we read. */
static bool find_kind(const uint8_t *head, size_t size, enum llvm_profile_kind *ret)
{
	struct cursor magic = cursor_over(head, size);
	CLEANUP(freep) char *text = size ? lines_head(head, size) : NULL;
	char *rest = text, *lines[3];

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		lines[i] = lines_head_next(&rest);
		if (lines[i])
			llvm_cut_blanks(lines[i]);
	}
	if (cursor_u64(&magic) == LLVM_RAW_MAGIC)
		*ret = LLVM_PROFILE_RAW;
	else if (lines[0] && llvm_text_recognises(lines))
		*ret = LLVM_PROFILE_TEXT;
	else if (lines[0] && llvm_sample_recognises(lines[0]))
		*ret = LLVM_PROFILE_SAMPLE;
	else
		return false;
	return true;
}

bool llvm_profile_recognise(const uint8_t *head, size_t size)
{
	enum llvm_profile_kind kind;

	return refusal_of(head, size) || find_kind(head, size, &kind);
}

/* The line reader gives a better message for text in another encoding. */
static int refuse_unknown(struct lines *lines, struct error *err)
{
	char *line;

	if (lines_next(lines, &line, err) == -EILSEQ)
		return err->code;
	return error_set(
		err, -EMEDIUMTYPE,
		"it is not an LLVM profile: neither a .profraw file, nor instrumentation text, nor sample text");
}

int llvm_profile_read(struct llvm_profile *profile, int fd, struct error *err)
{
	CLEANUP(lines_clear) struct lines lines = { .fd = fd };
	CLEANUP(freep) uint8_t *head = xreallocarray(NULL, HEAD_BYTES, 1);
	ssize_t size = pread(fd, head, HEAD_BYTES, 0);

	if (size < 0)
		return error_set(err, -errno, "cannot read it: %m");
	if (!size)
		return error_set(err, -ENODATA,
				 "it is empty; a program writes its profile only when it exits normally, unless "
				 "LLVM_PROFILE_FILE has %%c");
	const char *refusal = refusal_of(head, (size_t)size);
	if (refusal)
		return error_set(err, -ENOTSUP, "%s", refusal);
	if (!find_kind(head, (size_t)size, &profile->kind))
		return refuse_unknown(&lines, err);
	if (profile->kind == LLVM_PROFILE_RAW)
		return llvm_raw_read(profile, fd, err);
	return profile->kind == LLVM_PROFILE_TEXT ? llvm_text_read(profile, &lines, err)
						  : llvm_sample_read(profile, &lines, err);
}

void llvm_profile_clear(struct llvm_profile *profile)
{
	vec_each(function, &profile->functions)
		free(function->name);
	vec_clear(&profile->functions);
	vec_clear(&profile->counts);
	strings_clear(&profile->build_ids);
}

const char *llvm_profile_format(const struct llvm_profile *profile)
{
	static const char *const names[] = { [LLVM_PROFILE_RAW] = "llvm-raw",
					     [LLVM_PROFILE_TEXT] = "llvm-text",
					     [LLVM_PROFILE_SAMPLE] = "llvm-sample" };

	return names[profile->kind];
}
