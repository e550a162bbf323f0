/* The symbols and the loaded bytes by which own_code.c knows its kinds. */
#pragma once

#include "analysis/binary/elf/elf_file.h"

/* A module with markers is followed by its START and its END. */
enum sign {
	SIGN_BORINGSSL,
	SIGN_BORINGSSL_START,
	SIGN_BORINGSSL_END,
	SIGN_WOLFCRYPT,
	SIGN_WOLFCRYPT_START,
	SIGN_WOLFCRYPT_END,
	SIGN_OPENSSL_CANISTER,
	SIGN_NODE,
	SIGN_NODE_START,
	SIGN_IODLR,
	SIGN_ELFREMAPPER,
	SIGN_HUGETLBFS,
	SIGN_HHVM,
	SIGN_BOLT_HUGIFY,
	SIGN_HOT_START,
	SIGN_HOT_END,
	SIGNS,
};

struct signs {
	bool seen[SIGNS];
	struct addresses addresses[SIGNS]; /* of the sign's symbols: rising, without repeats */
};

/* Fills a zeroed `signs`, which is to be cleared after a failure too. */
int signs_read(struct elf_file *file, struct signs *signs, struct error *err);
void signs_clear(struct signs *signs);
