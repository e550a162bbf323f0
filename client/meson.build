client = declare_dependency(
  dependencies: common,
  link_with: static_library('client',
    dependencies: common))
