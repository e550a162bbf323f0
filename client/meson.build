client = declare_dependency(
  dependencies: common,
  link_with: static_library('client',
    'render/terminal.c',
    dependencies: common))
