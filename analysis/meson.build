analysis_deps = [
  common,
]
analysis = declare_dependency(
  dependencies: analysis_deps,
  link_with: static_library('analysis',
    dependencies: analysis_deps))
