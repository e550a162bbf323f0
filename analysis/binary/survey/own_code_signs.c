#include "analysis/binary/survey/own_code_signs.h"

#include "analysis/binary/elf/internal.h"

#define CHUNK_BYTES MIB
#define PHRASE_BYTES_MAX 64

enum match {
	MATCH_WHOLE,
	MATCH_END, /* Go and Rust put a prefix before the names of the libraries that they bundle */
	MATCH_PART /* of a mangled name */
};

static const struct {
	enum sign sign;
	enum match match;
	const char *name;
} symbols[] = {
	{ SIGN_BORINGSSL, MATCH_END, "BORINGSSL_bcm_power_on_self_test" },
	{ SIGN_BORINGSSL_START, MATCH_END, "BORINGSSL_bcm_text_start" },
	{ SIGN_BORINGSSL_END, MATCH_END, "BORINGSSL_bcm_text_end" },
	{ SIGN_WOLFCRYPT, MATCH_WHOLE, "wolfCrypt_GetCoreHash_fips" },
	{ SIGN_WOLFCRYPT_START, MATCH_WHOLE, "wolfCrypt_FIPS_first" },
	{ SIGN_WOLFCRYPT_END, MATCH_WHOLE, "wolfCrypt_FIPS_last" },
	{ SIGN_OPENSSL_CANISTER, MATCH_WHOLE, "FIPS_incore_fingerprint" },
	{ SIGN_NODE_START, MATCH_WHOLE, "__node_text_start" },
	{ SIGN_HHVM, MATCH_PART, "HPHPL10hugifyText" },
	{ SIGN_HOT_START, MATCH_WHOLE, "__hot_start" },
	{ SIGN_HOT_END, MATCH_WHOLE, "__hot_end" },
};

/*
 * What survives stripping: messages, constants and the names of imports. Each is kept in two halves, or profd's own
 * programs would show every sign. One that ends in a zero byte is a whole string.
 */
static const struct phrase {
	enum sign sign;
	const char *head, *tail;
	size_t tail_size;
} phrases[] = {
#define PHRASE(sign, head, tail)                                                                                       \
	{                                                                                                              \
		sign, head, tail, sizeof(tail) - 1                                                                     \
	}
	PHRASE(SIGN_BORINGSSL, "FIPS integrity", " test\0"),
	PHRASE(SIGN_WOLFCRYPT, "\x4d\x3c\x2b\x1a", "\xff\xff\xff\xff"), /* wolfCrypt_FIPS_ro_end */
	PHRASE(SIGN_OPENSSL_CANISTER, "etaonris", "hdlcupfm\0"),	/* the key of its checksum */
	PHRASE(SIGN_NODE, "Hugepages WARN", "ING: %s\n\0"),
	PHRASE(SIGN_IODLR, "MapStaticCode", "ToLargePages\0"),
	PHRASE(SIGN_IODLR, "MapStaticCode", "RangeToLargePages\0"),
	PHRASE(SIGN_ELFREMAPPER, "remap_text_and_data", "_to_huge_pages\0"),
	PHRASE(SIGN_HUGETLBFS, "libhuge", "tlbfs.so"),
	PHRASE(SIGN_HUGETLBFS, "HUGETLB_", "ELFMAP\0"),
	PHRASE(SIGN_HHVM, "Failed to hugify", " the .text section\0"),
	PHRASE(SIGN_BOLT_HUGIFY, "[hugify] setting", " MADV_HUGEPAGE"),
#undef PHRASE
};

static bool matches(const char *name, enum match match, const char *wanted)
{
	if (match == MATCH_WHOLE)
		return streq(name, wanted);

	const char *found = strstr(name, wanted);

	return found && (match == MATCH_PART || streq(found, wanted));
}

static void note_symbol(const struct elf_symbol *symbol, void *context)
{
	struct signs *signs = context;

	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		if (matches(symbol->name, symbols[i].match, symbols[i].name)) {
			signs->seen[symbols[i].sign] = true;
			vec_push(&signs->addresses[symbols[i].sign], symbol->vaddr);
		}
	}
}

/* The chunk's first byte only tells what comes before a match. */
static bool has_phrase(const struct bytes *chunk, const struct phrase *phrase)
{
	const size_t head_size = strlen(phrase->head), size = head_size + phrase->tail_size;
	const uint8_t *end = chunk->items + chunk->count;
	char whole[PHRASE_BYTES_MAX];

	memcpy(mempcpy(whole, phrase->head, head_size), phrase->tail, phrase->tail_size);
	/* A string after a space is the end of a sentence, which only mentions the thing. */
	for (const uint8_t *at = chunk->items + 1; (at = memmem(at, (size_t)(end - at), whole, size)); at++)
		if (whole[size - 1] || at[-1] != ' ')
			return true;
	return false;
}

int signs_read(struct elf_file *file, struct signs *signs, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes chunk = { 0 };
	uint64_t end = 0;

	elf_file_walk_symbols(file, note_symbol, signs);
	for (size_t i = 0; i < SIGNS; i++)
		sorted_make_set(&signs->addresses[i], address_compare);

	vec_each(header, &file->program_headers)
		if (header->p_type == PT_LOAD)
			end = MAX(end, MIN(header->p_offset + header->p_filesz, file->size));
	for (uint64_t offset = 0; offset < end; offset += CHUNK_BYTES) {
		if (!elf_file_read(file, offset, MIN(end - offset, CHUNK_BYTES + PHRASE_BYTES_MAX), &chunk))
			return elf_read_failed(-ENODATA, err);
		for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
			signs->seen[phrases[i].sign] |= has_phrase(&chunk, &phrases[i]);
	}
	return 0;
}

void signs_clear(struct signs *signs)
{
	for (size_t i = 0; i < SIGNS; i++)
		addresses_clear(&signs->addresses[i]);
}
