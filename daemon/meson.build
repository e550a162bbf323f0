store_deps = [collector, dependency('sqlite3', version: '>= 3.37')]
store = declare_dependency(
  dependencies: store_deps,
  link_with: static_library('store',
    'store/absorb.c',
    'store/audit.c',
    'store/catalog.c',
    'store/chunk.c',
    'store/evidence.c',
    'store/imports.c',
    'store/read.c',
    'store/reports.c',
    'store/schema.c',
    'store/sightings.c',
    'store/sql.c',
    'store/store.c',
    'store/write.c',
    dependencies: store_deps))

query_deps = [store, analysis, dependency('libseccomp')]
query = declare_dependency(
  dependencies: query_deps,
  link_with: static_library('query',
    'query/annotate.c',
    'query/annotate_choose.c',
    'query/heatmap.c',
    'query/heatmap_choose.c',
    'query/heatmap_screen.c',
    'query/heatmap_stored.c',
    'query/check.c',
    'query/coverage.c',
    'query/covered.c',
    'query/deadcode.c',
    'query/density.c',
    'query/density_forecast.c',
    'query/evidence.c',
    'query/files.c',
    'query/identify.c',
    'query/import.c',
    'query/import_binaries.c',
    'query/listings.c',
    'query/query.c',
    'query/sandbox.c',
    'query/selection.c',
    'query/top.c',
    dependencies: query_deps))

inih = dependency('inih')
daemon_deps = [store, inih, dependency('libevent_core')]
daemon = declare_dependency(
  dependencies: daemon_deps,
  link_with: static_library('daemon',
    'cache.c',
    'config.c',
    'distil.c',
    'examine.c',
    'identify.c',
    'ini_file.c',
    'jobs.c',
    'listener.c',
    'requests.c',
    'schedule.c',
    'server.c',
    'service.c',
    'worker.c',
    'writer.c',
    # Debian's build lets the line limit be raised at run time.
    c_args: cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih) ? ['-DHAVE_INI_MAX_LINE'] : [],
    dependencies: daemon_deps))
