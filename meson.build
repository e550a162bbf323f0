project('profd', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPROFD_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wundef', '-Wwrite-strings',
  language: 'c')
worker_directory = get_option('libexecdir') / 'profd'
# From the programs' own directory, so that an installed tree can be moved.
from_bindir = get_option('bindir').startswith('/') or worker_directory.startswith('/') ? get_option('prefix') : '..'
add_project_arguments('-DWORKER_DIRECTORY="@0@"'.format(from_bindir / worker_directory), language: 'c')
top = include_directories('.')

subdir('common')
subdir('collector')
subdir('analysis')
subdir('store')
subdir('worker')
subdir('daemon')
subdir('client')
subdir('systemd')

executable('profd', 'daemon/main.c', dependencies: daemon, install: true)
executable('profd-worker', 'worker/main.c', dependencies: worker, install: true, install_dir: worker_directory)
executable('profctl', 'client/main.c', dependencies: client, install: true)

install_man('docs/man/profctl.1', 'docs/man/profd.conf.5', 'docs/man/profd.8')
install_data('client/completion.bash', 'client/completion.bash', rename: ['profctl', 'profd'],
  install_dir: get_option('datadir') / 'bash-completion/completions')

if get_option('tests').allowed()
  subdir('tests')
endif
if get_option('tests').allowed() or get_option('fuzz')
  subdir('tests/fuzz')
endif
