analyze_sources = []
foreach folder, names : {
  'model': ['cards', 'comparison', 'figures', 'holders', 'labels', 'liveness', 'memory', 'model',
            'reconciliation', 'tensor_moment', 'timeline'],
  'stacks': ['frames', 'installed', 'stacks', 'symbols'],
  'tensors': ['capture', 'categories', 'chart', 'first_steps', 'history', 'leaks', 'leaks_findings',
              'leaks_rules', 'origins', 'segments'],
  'ooms': ['advice', 'explain', 'list', 'pins', 'sentences', 'verdict'],
  'history': ['history', 'site_totals'],
  'findings': ['findings', 'growth', 'leaks'],
  'workload': ['alias_groups', 'leaks', 'live', 'segments', 'summary', 'tensors', 'workload'],
  'formats': ['cells', 'csv', 'formats', 'gzip', 'own_bounds', 'own_trace', 'pickle', 'snapshot',
              'snapshot_cache', 'snapshot_stacks', 'unsupported', 'whole_number'],
  'xla': ['message', 'names', 'outline', 'packing', 'xla', 'xplane'],
  'files': ['file_set', 'follow', 'identify', 'journals', 'line_parser', 'lines', 'log',
            'logged_ooms', 'records', 'segments', 'sources', 'tensor_records', 'trace_end',
            'trace_file', 'traced_ooms'],
  'plan': ['compact', 'exact', 'gaps', 'order', 'partial', 'plan', 'problem', 'search', 'skyline',
           'waiting'],
  'replay': ['card', 'replay'],
}
  foreach name : names
    analyze_sources += files(folder / name + '.c')
  endforeach
endforeach

analyze_sources += custom_target(
  input: 'xla/xla.proto', output: ['xla.pb-c.c', 'xla.pb-c.h'],
  command: [protoc_c, '--c_out=@OUTDIR@', '--proto_path=@CURRENT_SOURCE_DIR@/xla', '@PLAINNAME@'])

# The library's own code, with which traces are read and replayed.
analyze_sources += pool_sources + files('../trace/reader.c')
