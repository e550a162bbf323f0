cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# These start first, so that no core is left alone with one at the end.
slow = ['chunk', 'merge', 'remembering']

foreach name : [
  'addr_space',
  'block_table',
  'cuts',
  'block_verdicts',
  'branch_stack',
  'burst',
  'chunk',
  'circulation',
  'coverage',
  'diff_gain',
  'image_file',
  'instruction',
  'jit',
  'record',
  'ring',
  'sandbox',
  'short_tasks',
  'side_job',
  'cpu_list',
  'cursor',
  'doctor',
  'event_name',
  'filter',
  'hop_table',
  'governor',
  'map',
  'marks',
  'offset_log',
  'merge',
  'records',
  'staging',
  'stored_stacks',
  'remembering',
  'options',
  'perf_data_stream',
  'period_fit',
  'pmu_plan',
  'profile',
  'short_name',
  'table_shelf',
  'text',
  'typed_list',
  'units',
  'upkeep',
  'watched_time',
  'wrong_clock',
  'elf_file',
  'kallsyms',
  'layout',
  'ledger',
  'lineage',
  'survey',
  'heatmap',
]
  test(name, executable('test_' + name, 'unit' / 'test_' + name + '.c',
    dependencies: [cmocka, common, collector, analysis, daemon, worker, client]),
    timeout: 300, priority: name in slow ? 1 : 0)
endforeach

executable('dump_block_map', 'oracle/dump_block_map.c', dependencies: analysis)
executable('dump_inline_stacks', 'oracle/dump_inline_stacks.c', dependencies: [analysis, worker, client])
executable('dump_lines', 'oracle/dump_lines.c', dependencies: [analysis, worker])
executable('dump_blocks', 'oracle/dump_blocks.c', dependencies: analysis)
executable('dump_stacks', 'oracle/dump_stacks.c', dependencies: store)
executable('time_walks', 'bench/time_walks.c', dependencies: [analysis, collector], link_args: '-Wl,--wrap=call_stack_count')
executable('dump_layout', 'oracle/dump_layout.c', dependencies: analysis)
executable('dump_survey', 'oracle/dump_survey.c', dependencies: [analysis, worker, client])
executable('check_counts', 'oracle/check_counts.c', dependencies: [analysis, worker, client])
executable('replay_ring', 'oracle/replay_ring.c', dependencies: [common, collector])
executable('drive_probes', 'oracle/drive_probes.c', dependencies: collector)
executable('history', 'bench/history.c', dependencies: daemon)
executable('replay', 'bench/replay.c', dependencies: daemon)
executable('ninety_days', 'bench/ninety_days.c', dependencies: daemon)
executable('make_snapshots', 'bench/make_snapshots.c', dependencies: [analysis, collector, store])
executable('time_cuts', 'bench/time_cuts.c', dependencies: [worker])
