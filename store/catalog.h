/* The rows that counts refer to: origins, events and binaries. Ids are 0 after a failure. */
#pragma once

#include "common/model/profile.h"
#include "store/store.h"

#define MAX_BINARY_PATHS 64

/* Texts are raw unless said otherwise. */
struct binary_record {
	enum binary_kind kind;
	const char *identity; /* inert */
	const char *build_id;
	const char *code_hash; /* NULL while the identity is provisional */
	const char *path;
};

/* "build-id:hash". The caller frees it. */
char *binary_identity(const char *build_id, const char *code_hash);
const char *binary_kind_name(enum binary_kind kind);
/* BINARY_KINDS if no kind has that name. */
enum binary_kind binary_kind_named(const char *name);

/* This database's own origin under this id and name. If either has changed, a new one begins. */
int64_t store_own_origin(struct store *store, const char *host_id, const char *host_name);
/* The same for a host that is renamed while profd runs: the origins of its earlier names stay its own. */
int64_t store_add_own_origin(struct store *store, const char *host_id, const char *host_name);
/* Whether it holds a server's sums, which belong to no one host and would be counted twice if they were passed on. */
bool store_is_summed(struct store *store);
int64_t store_event(struct store *store, const char *name);
/* By its inert name; 0 if there is none. */
int64_t store_find_event(struct store *store, const char *name);

/* 0 if there is none. */
int64_t store_find_binary(struct store *store, const char *identity);
int64_t store_add_binary(struct store *store, const struct binary_record *binary);
/* [anon] or [unmapped]. */
int64_t store_pseudo_binary(struct store *store, enum binary_kind kind);
/* Another path at which the binary was seen. */
void store_add_path(struct store *store, int64_t binary_id, const char *path);

enum layout_offer {
	LAYOUT_REFUSED,
	LAYOUT_STORED,	 /* for the first time, or it was there already */
	LAYOUT_REPLACED, /* another one was there */
};

/*
 * Offers the layout of a file that has this binary's code. `names` is an enum name_source. Names are replaced only
 * by names as good, from a file of the same owner or of root.
 */
enum layout_offer store_offer_layout(struct store *store, int64_t binary_id, int names, int64_t owner_uid,
				     const struct bytes *data);

/*
 * The identity under which a file is kept. Anyone can put other symbols or DWARF around a copy of some code, so where
 * the stored names are another user's, this is the file's identity with ":UID" added. The caller frees it.
 */
char *store_identity_for(struct store *store, const char *identity, int names, int64_t owner_uid,
			 const struct bytes *layout);
/* Whether `stored` is `identity`, with or without an owner. */
bool identity_has_code(const char *stored, const char *identity);
/* Whether the binary's names come from a file of this user. */
bool store_names_belong_to(struct store *store, const char *identity, int64_t owner_uid);
/* Makes it the path that is shown, and the first at which the file is looked for. */
void store_prefer_path(struct store *store, int64_t binary_id, const char *path);
/* The same for the first of its paths in byte order, on which all ways of adding up a fleet agree. */
void store_prefer_first_path(struct store *store, int64_t binary_id);
