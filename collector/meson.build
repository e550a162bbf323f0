collector_deps = [
  common,
  cc.find_library('pfm', has_headers: 'perfmon/pfmlib.h'),
]
collector = declare_dependency(
  dependencies: collector_deps,
  link_with: static_library('collector',
    'cpu_list.c',
    'doctor.c',
    'event_name.c',
    'perf_access.c',
    'pmu_plan.c',
    dependencies: collector_deps))
