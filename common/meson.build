common_deps = [dependency('jansson'), dependency('libxxhash'), cc.find_library('m')]
common = declare_dependency(
  include_directories: top,
  dependencies: common_deps,
  link_with: static_library('common',
    'base.c',
    'child.c',
    'debug_search.c',
    'error.c',
    'io.c',
    'json.c',
    'map.c',
    'options.c',
    'profile.c',
    'text.c',
    'units.c',
    'wire.c',
    include_directories: top,
    dependencies: common_deps))
