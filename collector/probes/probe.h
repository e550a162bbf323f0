/* Where probes go and what they report: the types that a probe set shares with its back end. */
#pragma once

#include "common/base/vec.h"
#include "common/model/probe_plan.h"

DEFINE_VEC(probe_places, struct probe_place)

/* For this long after its start, a process counts as starting up. */
#define START_UP_NS (60 * NS_PER_SECOND)

struct probe_request {
	int fd;				  /* of the file; borrowed for the call */
	const struct probe_places *sites; /* proven instructions, by file offset, each once */
	uint64_t starter_offset;	  /* gets a probe that is never lifted and tells of each start; 0 for none */
	/* Each gets one that tells of a process's end, and first checks that the process has all the others. */
	const struct probe_places *finishers;
	size_t processes; /* that have the file loaded now: it decides the size of a shard */
};

enum probe_event_kind {
	PROBE_EVENT_START,  /* a hit of the starter */
	PROBE_EVENT_FINISH, /* or of a finisher */
	/* One of the latest processes to hit the starter, or a fork of it, is getting SIGTRAP or SIGABRT. */
	PROBE_EVENT_TRAP,
	PROBE_EVENT_ABORT,
	PROBE_EVENT_ATTACH, /* the process is attaching to another with ptrace, which may be any on the host */
};

struct probe_event {
	int32_t pid;	 /* in our PID namespace; 0 if it is not known there */
	uint32_t kind;	 /* enum probe_event_kind */
	int64_t time_ns; /* monotonic */
};
