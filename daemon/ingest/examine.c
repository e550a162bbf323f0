#include "daemon/ingest/examine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/debug_search.h"
#include "common/base/text/text.h"
#include "store/catalog.h"

#define HASH_DIGITS 64

struct debug_offer {
	const struct examiner *examiner;
	int binary_fd;
	const char *path;
	int32_t pid;
	struct strings debug_files, common_files; /* the paths of the last offer of each kind */
};

static void debug_offer_clear(struct debug_offer *offer)
{
	strings_clear(&offer->debug_files);
	strings_clear(&offer->common_files);
}

void debug_paths_clear(struct debug_paths *paths)
{
	free(TAKE(paths->debug));
	free(TAKE(paths->common));
}

void file_findings_clear(struct file_findings *findings)
{
	free(TAKE(findings->build_id));
	free(TAKE(findings->code_hash));
	free(TAKE(findings->identity));
	debug_paths_clear(&findings->debug_paths);
	bytes_clear(&findings->layout);
	members_clear(&findings->members);
}

/* Opens a possible debug file of a binary, if the binary's owner could read it too. Or -errno. */
static int open_debug(const char *path, int binary_fd)
{
	CLEANUP(closep) int fd = open_elf(path);
	struct stat debug, binary;

	if (fd < 0)
		return fd;
	/* The binary names its own debug file, and we may read more than its owner: follow no link to a secret. */
	if (fstat(fd, &debug) < 0 || fstat(binary_fd, &binary) < 0 ||
	    !(debug.st_uid == binary.st_uid || (debug.st_uid == 0 && debug.st_mode & S_IROTH)))
		return -EACCES;
	return TAKE_FD(fd);
}

static void offer_debug_files(void *context, const json_t *want, struct fd_list *files)
{
	struct debug_offer *offer = context;
	CLEANUP(freep) char *its_root = xasprintf("/proc/%d/root", offer->pid);
	CLEANUP(strings_clear) struct strings paths = { 0 }, others = { 0 };
	const char *roots[] = { "", its_root }, *kind = json_get_text(want, "want");
	struct strings *offered = streq(kind, "debug")	  ? &offer->debug_files
				  : streq(kind, "common") ? &offer->common_files
							  : &others;

	for (size_t i = 0; i < (offer->pid == getpid() ? 1 : ARRAY_SIZE(roots)); i++)
		debug_search_wanted(roots[i], &offer->examiner->config->now->debug_directories, offer->path, want,
				    &paths);
	strings_clear(offered);
	vec_each(path, &paths) {
		int fd = files->count < WIRE_MAX_FDS ? open_debug(*path, offer->binary_fd) : -1;

		if (fd >= 0) {
			vec_push(files, fd);
			vec_push(offered, TAKE(*path));
		}
	}
}

static int ask(const struct examiner *examiner, int fd, struct worker_request *request, json_t **ret_result,
	       struct file_findings *findings, struct error *err)
{
	request->method = METHOD_IDENTIFY;
	request->files = &(struct fd_list){ &fd, 1 };
	request->outputs[0] = &findings->layout;
	request->cancel_fd = -1;
	if (worker_ask(&examiner->worker, request, ret_result, err) < 0)
		return err->code;
	if (json_get_count(*ret_result, "names") > NAMES_SYMTAB)
		return error_set(err, -EPROTO, "the worker's answer is malformed");
	findings->names = (enum name_source)json_get_count(*ret_result, "names");
	return 0;
}

static char *take_used(struct strings *offered, const json_t *position)
{
	const json_int_t used = json_integer_value(position);

	return used >= 0 && (size_t)used < offered->count ? TAKE(offered->items[used]) : NULL;
}

static void take_members(const json_t *list, struct members *members)
{
	for (size_t i = 0; i < MIN(json_array_size(list), MAX_MEMBERS); i++) {
		const json_t *member = json_array_get(list, i);

		vec_push(members, { json_get_count(member, "start"), json_get_count(member, "size"),
				    text_unescape(json_get_text(member, "name")) });
	}
}

int examine_file(const struct examiner *examiner, int fd, const char *path, int32_t pid, struct file_findings *ret,
		 struct error *err)
{
	return examine_member(examiner, fd, NULL, path, pid, ret, err);
}

int examine_member(const struct examiner *examiner, int fd, const struct member *member, const char *path, int32_t pid,
		   struct file_findings *ret, struct error *err)
{
	json_auto_t *params = member ? json_pack("{so so}", "member_start", json_count(member->start), "member_size",
						 json_count(member->size))
				     : NULL;
	CLEANUP(bytes_clear) struct bytes room = { 0 };
	CLEANUP(debug_offer_clear) struct debug_offer offer = { examiner, fd, path, pid };
	json_auto_t *result = NULL;
	struct stat status;
	int r = ask(examiner, fd,
		    &(struct worker_request){ .params = params,
					      .outputs[1] = member ? &room : NULL,
					      .provide = offer_debug_files,
					      .context = &offer },
		    &result, ret, err);

	take_members(json_object_get(result, "members"), &ret->members);
	if (r < 0 || json_get_bool(result, "not_elf"))
		return r;

	const char *build_id = json_get_text(result, "build_id"), *hash = json_get_text(result, "code_hash");
	if ((*build_id && !text_is_hex(build_id)) || strlen(build_id) > 2 * MAX_BUILD_ID_BYTES || !text_is_hex(hash) ||
	    strlen(hash) != HASH_DIGITS || fstat(fd, &status) < 0)
		return error_set(err, -EPROTO, "the worker's answer is malformed");
	ret->build_id = xstrdup(build_id);
	ret->code_hash = xstrdup(hash);
	ret->owner_uid = status.st_uid;
	ret->debug_paths =
		(struct debug_paths){ take_used(&offer.debug_files, json_object_get(result, "debug_file")),
				      take_used(&offer.common_files, json_object_get(result, "common_file")) };
	return 0;
}

int examine_ask(const struct examiner *examiner, const char *path, struct worker_request request, json_t **ret,
		struct error *err)
{
	CLEANUP(debug_offer_clear) struct debug_offer offer = { examiner, request.files->items[0], path, getpid() };

	request.provide = offer_debug_files;
	request.context = &offer;
	return worker_ask(&examiner->worker, &request, ret, err);
}

int64_t findings_store(struct store *store, const struct cache *cache, struct file_findings *findings,
		       enum binary_kind kind, const char *path, bool *ret_names_stored, struct error *err)
{
	CLEANUP(freep) char *identity = binary_identity(findings->build_id, findings->code_hash);
	enum layout_offer offer = LAYOUT_REFUSED;

	store_begin(store, STORE_WRITE);
	findings->identity =
		store_identity_for(store, identity, findings->names, findings->owner_uid, &findings->layout);

	struct binary_record record = { kind, findings->identity, findings->build_id, findings->code_hash, path };
	int64_t id = store_add_binary(store, &record);
	bool was_its_own = store_names_belong_to(store, findings->identity, findings->owner_uid);
	if (findings->layout.count)
		offer = store_offer_layout(store, id, findings->names, findings->owner_uid, &findings->layout);
	if (offer == LAYOUT_REPLACED && !was_its_own)
		store_prefer_path(store, id, path);
	if (store_end(store, err) < 0)
		return err->code;
	/* Among the files of one owner, the cache keeps the one with the most debug information. */
	if (offer == LAYOUT_REPLACED && !was_its_own)
		cache_remove(cache, findings->identity);
	*ret_names_stored = offer != LAYOUT_REFUSED;
	return id;
}

bool names_are_from_user(struct store *store, const char *identity, uid_t uid)
{
	store_begin(store, STORE_READ);

	const bool is_owner = store_names_belong_to(store, identity, uid);
	return store_end(store, NULL) == 0 && is_owner;
}

int examine_cache_file(struct store *store, const struct cache *cache, int fd, const char *identity,
		       const struct debug_paths *paths, struct error *err)
{
	struct stat status;

	if (!cache->max_bytes || fstat(fd, &status) < 0 || !names_are_from_user(store, identity, status.st_uid))
		return 0;

	CLEANUP(closep) int debug = paths->debug ? open_debug(paths->debug, fd) : -1;
	CLEANUP(closep) int common = paths->common ? open_debug(paths->common, fd) : -1;
	if ((common >= 0 && cache_add(cache, identity, CACHE_COMMON, common, err) < 0) ||
	    (debug >= 0 && cache_add(cache, identity, CACHE_DEBUG, debug, err) < 0))
		return err->code;
	return cache_add(cache, identity, CACHE_BINARY, fd, err);
}

int examine_vdso(const struct examiner *examiner, struct file_findings *ret, struct error *err)
{
	CLEANUP(closep) int fd = open_own_vdso();

	if (fd < 0)
		return error_set(err, fd, "cannot copy our own: %m");
	return examine_file(examiner, fd, "[vdso]", getpid(), ret, err);
}

int examine_kernel(const struct examiner *examiner, struct collector *collector, struct file_findings *ret,
		   struct error *err)
{
	CLEANUP(freep) char *boot_id = read_text("/proc/sys/kernel/random/boot_id");
	json_auto_t *result = NULL;
	uint64_t slide;
	bool visible = collector_kernel_slide(collector, &slide);

	/* Modules lie elsewhere after each boot, so each boot's kernel is a binary of its own. */
	ret->build_id = kernel_build_id();
	ret->code_hash =
		visible ? xasprintf("%016" PRIx64, hash_bytes(boot_id, boot_id ? strlen(boot_id) : 0)) : xstrdup("0");
	if (!visible)
		return 0;

	CLEANUP(closep) int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "cannot open /proc/kallsyms: %m");

	json_auto_t *params = json_pack("{so}", "kernel_slide", json_address(slide));
	return ask(examiner, fd, &(struct worker_request){ .params = params }, &result, ret, err);
}
