collector_deps = [
  common,
]
collector = declare_dependency(
  dependencies: collector_deps,
  link_with: static_library('collector',
    dependencies: collector_deps))
