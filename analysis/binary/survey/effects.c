#include "analysis/binary/survey/effects.h"

#include <dlfcn.h>
#include <fnmatch.h>

#include "common/base/text/text.h"

#define CALL_DEPTH_MAX 64
#define READ_AHEAD_BYTES 1024

static const struct conduct doubtful = { .may_return_quietly = true }, lasting = { .has_effect = true },
			    removable = { .may_return_quietly = true, .has_effect = true };

/* The walk of one function and its cold parts. */
struct walk {
	uint32_t position;
	unsigned depth;
	struct map seen;
	VEC(uint64_t) pending;
	struct conduct conduct;
};

void effects_clear(struct effects *effects)
{
	free(effects->conducts);
	map_clear(&effects->imports);
	bytes_clear(&effects->read.bytes);
}

bool c_library_defines(const char *name)
{
	const void *address = dlsym(RTLD_DEFAULT, name);
	Dl_info home;

	if (!address || !dladdr(address, &home) || !home.dli_fname)
		return false;

	const char *file = text_basename(home.dli_fname);

	/* A sanitizer and the vDSO each stand in for some of them. */
	return starts_with(file, "libc.") || starts_with(file, "libm.") || starts_with(file, "libasan.") ||
	       starts_with(file, "linux-vdso.");
}

/* `patterns` are separated by spaces. */
static bool matches_any(const char *name, const char *patterns)
{
	while (*patterns) {
		const size_t length = strcspn(patterns, " ");
		char pattern[64];

		snprintf(pattern, sizeof(pattern), "%.*s", (int)length, patterns);
		if (fnmatch(pattern, name, 0) == 0)
			return true;
		patterns += length + !!patterns[length];
	}
	return false;
}

/* Compilers know the standard libraries, and may fold or drop calls of them. They keep calls of any other library. */
static const struct conduct *conduct_by_name(const char *name)
{
	static const char allocators[] = "malloc calloc realloc free strdup _Zn[wa]* _Zd[la]*";
	static const char kept[] =
		"printf [fvd]printf v[fd]printf __printf_chk __[fvd]printf_chk __v[fd]printf_chk *puts putc putchar "
		"fputc fwrite fread fgets getline fflush fopen* fclose perror *syslog* open open64 openat* close read "
		"write pread* pwrite* send* recv* socket connect accept* ioctl fcntl* *stat *stat64 unlink rename "
		"mkdir mmap* munmap poll epoll_* fork exec* wait* kill raise sig*action system *sleep time "
		"clock_gettime gettimeofday rand srand random exit _exit abort syscall "
		"pthread_mutex_* pthread_cond_* pthread_create pthread_join "
		"__assert_fail __stack_chk_fail __cxa_*throw* __cxa_allocate_exception _Unwind_Resume _ZSt*__throw_* "
		"_ZSt9terminatev _ZNS[oi]* _ZSt*stream* _ZNSt*stream* _ZNSt*ios_base* _ZNSt6thread* _ZNSt6locale* "
		"_ZNSt6chrono*3nowEv _ZSt*_Rb_tree_*rebalance* _ZNSt*_List_node_base* "
		"_ZNSt*basic_string*_M_append* _ZNSt*basic_string*_M_replace* _ZNSt*basic_string*_M_assign* "
		"_ZNSt*basic_string*_M_create* _ZNSt*basic_string*_M_mutate*";

	if (matches_any(name, kept))
		return &lasting;
	if (matches_any(name, allocators))
		return &removable;
	if (!*name || *name == '*' || survey_name_is_standard(name) || (*name == '_' && name[1] != 'Z') ||
	    c_library_defines(name))
		return &doubtful;
	return &lasting;
}

bool call_is_incidental(const char *linked)
{
	static const char patterns[] =
		"memcpy memmove memset memcmp mem*chr __mem*_chk bcmp bzero str*cmp str*len str*chr* str*spn strstr "
		"strpbrk ato[il]* to*er \\** "
		"__errno_location __ctype_* __tls_get_addr __dynamic_cast __*[dt]i[234] _ZNKSt* "
		"__cxa_*_catch __clang_call_terminate _Unwind_Resume __stack_chk_fail _Z*D[12]Ev _*drop_in_place*";
	CLEANUP(freep) char *name = xstrndup(linked, strcspn(linked, "@"));

	return matches_any(name, patterns);
}

static struct conduct conduct_of_import(struct effects *effects, uint64_t vaddr)
{
	const struct conduct *conduct = map_get(&effects->imports, vaddr);

	if (!conduct) {
		const struct function *function = layout_find_function(effects->s->layout, vaddr);
		const char *linked = function ? layout_string(effects->s->layout, function->name) : "";
		CLEANUP(freep) char *name = xstrndup(linked, strcspn(linked, "@"));

		conduct = conduct_by_name(name);
		map_put(&effects->imports, vaddr, (void *)conduct);
	}
	return conduct == &removable && effects->allocation_lasts ? lasting : *conduct;
}

static struct conduct conduct_at_depth(struct effects *effects, uint32_t position, unsigned depth);

static struct conduct conduct_of_call(struct effects *effects, const struct walk *walk, uint64_t target)
{
	const struct surveying *s = effects->s;
	const uint32_t callee = survey_find_start(&s->survey, target);

	if (callee == SURVEY_NONE)
		return survey_find(&s->survey, target) == SURVEY_NONE ? conduct_of_import(effects, target) : doubtful;
	/* A static library without DWARF is as good as a shared one, unless this is an inline function from it. */
	if (!s->notes[callee].cu && !s->notes[callee].is_weak)
		return conduct_of_import(effects, target);

	const struct function_notes *own = &s->notes[walk->position], *its = &s->notes[callee];
	const struct conduct conduct = conduct_at_depth(effects, callee, walk->depth + 1);

	/* The compiler cannot see into another CU, unless the source is shared or it optimises at link time. */
	if (conduct.has_effect && its->is_described && its->cu != own->cu && !its->is_shared && !own->is_shared &&
	    !its->may_be_lto)
		return lasting;
	return conduct;
}

static bool is_within(const struct surveying *s, const struct walk *walk, uint64_t vaddr)
{
	const uint32_t position = survey_find(&s->survey, vaddr);

	return position == walk->position ||
	       (position != SURVEY_NONE && s->notes[position].is_cold &&
		s->survey.functions.items[position].leader == s->survey.functions.items[walk->position].leader);
}

static void go_to(struct walk *walk, uint64_t vaddr)
{
	if (!map_get(&walk->seen, vaddr)) {
		map_put(&walk->seen, vaddr, walk);
		vec_push(&walk->pending, vaddr);
	}
}

/* Follows one instruction that can be reached without any call that the compiler must keep. */
static void step(struct effects *effects, struct walk *walk, uint64_t vaddr)
{
	struct instruction instruction = { .flow = FLOW_INVALID };
	struct cursor code = { 0 };

	if (is_within(effects->s, walk, vaddr))
		code = elf_file_read_ahead(effects->s->file, &effects->read, vaddr, INSTRUCTION_MAX, READ_AHEAD_BYTES);
	if (code.left)
		instruction = disassembler_decode(effects->s->disassembler, code.pos, code.left, vaddr);
	if (instruction.flow == FLOW_INVALID || instruction.flow == FLOW_RETURN ||
	    instruction.flow == FLOW_INDIRECT_JUMP) {
		walk->conduct.may_return_quietly = true;
		return;
	}
	if (instruction_jumps(&instruction) && is_within(effects->s, walk, instruction.target)) {
		go_to(walk, instruction.target);
	} else if (instruction_jumps(&instruction) || instruction.flow == FLOW_CALL) {
		const struct conduct callee = conduct_of_call(effects, walk, instruction.target);

		walk->conduct.has_effect |= callee.has_effect;
		if (instruction.flow != FLOW_CALL)
			walk->conduct.may_return_quietly |= callee.may_return_quietly;
		else if (!callee.may_return_quietly)
			return;
	} else if (instruction.flow == FLOW_NEXT) {
		/* A store to a global, which a later one can make needless. */
		walk->conduct.has_effect |=
			instruction.target &&
			disassembler_effect(effects->s->disassembler, code.pos, &instruction).to == PLACE_MEMORY;
	} else {
		/* A trap, or a call through a pointer that a caller may know. */
		walk->conduct.has_effect = true;
	}
	if (instruction_continues(&instruction))
		go_to(walk, vaddr + instruction.size);
}

static struct conduct conduct_at_depth(struct effects *effects, uint32_t position, unsigned depth)
{
	struct conduct *known = &effects->conducts[position];
	struct walk walk = { .position = position, .depth = depth };

	if (known->may_return_quietly || known->has_effect)
		return *known;
	if (depth > CALL_DEPTH_MAX)
		return doubtful;
	*known = doubtful; /* for recursive calls */
	go_to(&walk, effects->s->survey.functions.items[position].vaddr);
	while (walk.pending.count)
		step(effects, &walk, walk.pending.items[--walk.pending.count]);
	map_clear(&walk.seen);
	vec_clear(&walk.pending);
	/* What is left is an endless loop that does nothing, which compilers remove. */
	if (walk.conduct.may_return_quietly || walk.conduct.has_effect)
		*known = walk.conduct;
	return *known;
}

struct conduct effects_of(struct effects *effects, uint32_t position)
{
	if (!effects->conducts)
		effects->conducts = xcalloc(effects->s->survey.functions.count, sizeof(*effects->conducts));
	return conduct_at_depth(effects, position, 0);
}
