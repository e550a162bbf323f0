client = declare_dependency(
  dependencies: common,
  link_with: static_library('client',
    'render/doctor.c',
    'commands/heatmap.c',
    'commands/top.c',
    'render/heatmap.c',
    'render/heatmap_bolt.c',
    'render/terminal.c',
    'render/top.c',
    dependencies: common))
