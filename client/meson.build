client = declare_dependency(
  dependencies: common,
  link_with: static_library('client',
    'render/doctor.c',
    'render/terminal.c',
    dependencies: common))
