analysis_deps = [
  common,
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libzstd'),
  dependency('nettle'),
  dependency('zlib'),
]
analysis = declare_dependency(
  dependencies: analysis_deps,
  link_with: static_library('analysis',
    'binary/demangle.c',
    'binary/layout.c',
    'binary/layout_codec.c',
    dependencies: analysis_deps))
