# The scripts become one, so their order matters: main.js comes last.
page_assets = {
  'page_body': files('body.html'),
  'page_style': files('theme.css', 'layout.css'),
  'page_script': files('format.js', 'names.js', 'dom.js', 'place.js', 'paint.js', 'heat.js', 'grid.js', 'map_paint.js', 'map.js',
    'hottest.js', 'flame.js', 'history.js', 'working_set.js', 'verdicts.js', 'dead_table.js', 'dead_code.js', 'main.js'),
}
page_sources = ['html.c']
foreach name, inputs : page_assets
  page_sources += custom_target(input: inputs, output: name + '.c', capture: true,
    command: [find_program('../../scripts/embed'), name, '@INPUT@'])
endforeach

page_deps = [common, dependency('nettle'), dependency('threads'), dependency('zlib')]
page = declare_dependency(
  dependencies: page_deps,
  link_with: static_library('page', page_sources, dependencies: page_deps))
