#include "daemon/watch/build/plan.h"

#include <elf.h>
#include <fcntl.h>

#include "collector/probes/probe_access.h"
#include "collector/probes/proof/loads.h"
#include "common/base/child.h"
#include "common/model/marks.h"
#include "daemon/file_status.h"
#include "store/catalog.h"
#include "store/evidence/surveys.h"

/* As many as are set within seconds. */
#define SLICE_PROBES 20000

/* Only the fields that lie at the same place in every class of ELF header are looked at. */
static int check_kind(const struct planner *planner, int fd, const struct stat *status, struct error *err)
{
	CLEANUP(closep) int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	CLEANUP(closep) int client = child_open_program("profctl", "../bin", NULL);
	Elf32_Ehdr its = { 0 }, ours;

	if (!S_ISREG(status->st_mode) || pread(fd, &its, sizeof(its), 0) < 0)
		return error_set(err, -ENOEXEC,
				 "it is not a file that can be read; name a program or a shared library");
	if (memcmp(its.e_ident, "#!", 2) == 0)
		return error_set(err, -ENOEXEC,
				 "it is a script, which has no machine code; name the program that it runs");
	if (memcmp(its.e_ident, ELFMAG, SELFMAG) != 0)
		return error_set(err, -ENOEXEC, "it is not an ELF file; name a program or a shared library");
	if (pread_all(self, &ours, sizeof(ours), 0) < 0)
		return error_set(err, -EIO, "cannot read /proc/self/exe; is /proc mounted?");
	if (its.e_machine != ours.e_machine || its.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] ||
	    its.e_ident[EI_DATA] != ours.e_ident[EI_DATA])
		return error_set(err, -ENOEXEC,
				 "it is built for another architecture; watch it on a host of that kind");
	if (fd_is_file(self, status) || fd_is_file(planner->examiner.worker.program_fd, status) ||
	    fd_is_file(client, status))
		return error_set(err, -EDEADLK, "it is a part of profd, which cannot watch itself; watch a copy");
	return 0;
}

static bool is_in_code(const struct code_map *code, const struct probe_place *place)
{
	return place->vaddr && code_map_vaddr(code, place->file_offset) == place->vaddr;
}

static bool is_sound(const struct probe_plan *plan, uint64_t file_size)
{
	const struct planned_file *file = &plan->file;

	if (!file->code.count || file->code.count > MAX_CODE_SEGMENTS || file->finisher_count > MAX_FINISHERS)
		return false;
	for (size_t i = 0; i < file->code.count; i++)
		if (file->code.segments[i].file_offset > file_size ||
		    file->code.segments[i].size > file_size - file->code.segments[i].file_offset)
			return false;
	for (size_t i = 0; i < file->finisher_count; i++)
		if (!is_in_code(&file->code, &file->finishers[i]))
			return false;
	vec_each(probe, &plan->probes)
		if (!is_in_code(&file->code, &probe->place))
			return false;
	return true;
}

static int take_probes(struct bytes raw, const struct stat *status, struct probe_plan *plan, struct error *err)
{
	struct planned_probe probe;
	uint64_t previous = 0;

	memcpy(&plan->file, raw.items, MIN(raw.count, sizeof(plan->file)));

	bool has_starter = !plan->file.starter_offset;
	for (size_t at = sizeof(plan->file); at + sizeof(probe) <= raw.count; at += sizeof(probe)) {
		memcpy(&probe, raw.items + at, sizeof(probe));
		if (probe.place.file_offset <= previous || probe.place.file_offset >= (uint64_t)status->st_size)
			return error_set(err, -EBADMSG, "its functions overlap or lie outside it; is it damaged?");
		previous = probe.place.file_offset;
		has_starter |= previous == plan->file.starter_offset;
		probe.ran &= MARK_RAN;
		vec_push(&plan->probes, probe);
		if (!probe.is_block)
			vec_push(&plan->entries, probe);
	}
	if (!plan->probes.count)
		return error_set(err, -ENODATA,
				 "none of its functions can be probed safely; build it with unwind tables and symbols");
	if (!has_starter || !is_sound(plan, (uint64_t)status->st_size))
		return error_set(err, -EPROTO, "the worker's answer is malformed");
	return 0;
}

/* Entries come first. The verdict on a line rests on the blocks of many functions, so it is all blocks or none. */
static void fit_probes(struct probe_plan *plan)
{
	plan->slices = 1;
	if (!plan->entries.count || probes_fit(plan->probes.count))
		return;
	plan->lacks_blocks = plan->lines;
	plan->probes.count = plan->entries.count;
	memcpy(plan->probes.items, plan->entries.items, plan->entries.count * sizeof(*plan->entries.items));
	if (!probes_fit(plan->probes.count))
		plan->slices = (plan->probes.count - 1) / SLICE_PROBES + 1;
	while (!probes_fit((plan->probes.count - 1) / plan->slices + 1))
		plan->slices++;
}

static int survey_file(const struct planner *planner, const char *identity, int cancel_fd, struct probe_plan *plan,
		       struct error *err)
{
	struct introduction *introduction = plan->introduction;
	CLEANUP(bytes_clear) struct bytes probes = { 0 };
	json_auto_t *result = NULL, *params = json_pack("{ss sI so sb}", "identity", identity, "owner_uid",
							(json_int_t)introduction->status.st_uid, "host_id",
							json_text(planner->host_id), "lines", plan->lines);
	struct worker_request request = {
		.method = METHOD_PLAN_PROBES,
		.params = params,
		.database = planner->database,
		.files = &(struct fd_list){ &introduction->fd, 1 },
		.outputs = { &introduction->survey, &probes },
		.cancel_fd = cancel_fd,
	};

	if (examine_ask(&planner->examiner, introduction->real_path, request, &result, err) < 0)
		return err->code;
	return take_probes(probes, &introduction->status, plan, err);
}

int plan_make(const struct planner *planner, int fd, const char *path, int cancel_fd, struct probe_plan *plan,
	      struct error *err)
{
	struct introduction *introduction = plan->introduction = xcalloc(1, sizeof(*introduction));
	struct file_findings *findings = &introduction->findings;
	struct code_map *code = &plan->file.code;

	*introduction = (struct introduction){
		.path = xstrdup(path),
		/* Samples name a file by its real path, and its debug file lies beside that. */
		.real_path = realpath(fd_link(fd).path, NULL) ?: xstrdup(path),
		.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0),
	};
	if (fstat(introduction->fd, &introduction->status) < 0)
		return error_set(err, -errno, "cannot keep it open: %m");
	if (check_kind(planner, fd, &introduction->status, err) < 0 ||
	    examine_file(&planner->examiner, fd, introduction->real_path, getpid(), findings, err) < 0)
		return err->code;
	if (!findings->code_hash)
		return error_set(err, -ENOEXEC, "it is a damaged ELF file; install it again");

	CLEANUP(freep) char *identity = binary_identity(findings->build_id, findings->code_hash);
	plan->build = xasprintf("%s:%u", identity, introduction->status.st_uid);
	if (survey_file(planner, identity, cancel_fd, plan, err) < 0)
		return err->code;
	fit_probes(plan);
	code->hash = code_map_hash(code, fd, code_map_mapped_offset(code));
	return 0;
}

void plan_clear(struct probe_plan *plan)
{
	planned_probes_clear(&plan->probes);
	planned_probes_clear(&plan->entries);
	introduction_free(TAKE(plan->introduction));
	free(TAKE(plan->build));
}

void introduction_free(struct introduction *introduction)
{
	if (!introduction)
		return;
	file_findings_clear(&introduction->findings);
	bytes_clear(&introduction->survey);
	closep(&introduction->fd);
	free(introduction->path);
	free(introduction->real_path);
	free(introduction);
}

int64_t introduction_store(struct store *store, const struct cache *cache, struct introduction *introduction,
			   struct error *err)
{
	free(TAKE(introduction->findings.identity));

	const int64_t id = findings_store(store, cache, &introduction->findings, BINARY_FILE, introduction->real_path,
					  &introduction->to_cache, err);
	if (id < 0)
		return id;
	store_begin(store, STORE_WRITE);
	store_add_path(store, id, introduction->path);
	introduction->to_cache &= store_offer_survey(store, id, introduction->status.st_uid, &introduction->survey);
	return store_end(store, err) < 0 ? err->code : id;
}

void introduction_cache(struct store *store, const struct cache *cache, const struct introduction *introduction)
{
	const struct file_findings *findings = &introduction->findings;
	struct error err;

	if (introduction->to_cache && !file_was_written(introduction->fd, &introduction->status) &&
	    examine_cache_file(store, cache, introduction->fd, findings->identity, &findings->debug_paths, &err) < 0)
		log_line("%s", err.message);
}
