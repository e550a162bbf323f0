# Each fuzz_NAME.c is a target. Other builds only compile them, so that they are linted and keep up with the code.
fuzz_deps = [common, collector, analysis, daemon, worker, client]
foreach source : run_command('sh', '-c', 'cd "$0" && ls fuzz_*.c', meson.current_source_dir(), check: true).stdout().split()
  name = source.split('.')[0]
  if get_option('fuzz')
    executable(name, source, dependencies: fuzz_deps, link_args: '-fsanitize=fuzzer')
  else
    static_library(name, source, dependencies: fuzz_deps, build_by_default: false)
  endif
endforeach
