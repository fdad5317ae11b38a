jansson = dependency('jansson', version: '>= 2.11', required: get_option('command'))
libdw = dependency('libdw', required: get_option('command'))
zlib = dependency('zlib', required: get_option('command'))
demangler = cc.find_library('iberty', has_headers: 'libiberty/demangle.h',
                            required: get_option('command'))
if not jansson.found() or not libdw.found() or not zlib.found() or not demangler.found()
  subdir_done()
endif

reader_sources = files('../ledger/account.c', '../trace/reader.c')
foreach folder, names : {
  'analyze': ['cards', 'comparison', 'family', 'figures', 'findings', 'follow', 'habits',
              'history', 'holders', 'labels', 'leaks', 'lines', 'liveness', 'log', 'model',
              'reconciliation', 'records', 'sharers', 'sources', 'stacks', 'symbols', 'timeline',
              'trace_file', 'workload'],
  'analyze/ooms': ['advice', 'explain', 'list', 'logged', 'pins', 'sentences', 'traced', 'verdict'],
  'analyze/tensors': ['capture', 'categories', 'chart', 'history', 'origins', 'records', 'segments',
                      'first_steps', 'leaks', 'leaks_findings', 'leaks_rules', 'moment'],
  'report': ['chart', 'csv', 'holders', 'html', 'json', 'page', 'perfetto', 'prometheus', 'text'],
}
  foreach name : names
    reader_sources += files('..' / folder / name + '.c')
  endforeach
endforeach

reader_dependencies = [base, jansson, libdw, zlib, demangler, libm]
command_sources = files('control.c', 'explain.c', 'target.c')

# What the command prints
foreach name : ['analyze/frames', 'analyze/growth', 'analyze/installed', 'report/errors',
                'report/growth', 'report/stack', 'report/tensors']
  reader_sources += files('..' / name + '.c')
endforeach
command_sources += files('last_run.c')

# The parts of a process's record
reader_sources += files('../analyze/identify.c', '../analyze/journals.c', '../analyze/segments.c')

# Other tools' files
foreach name : ['cells', 'csv', 'formats', 'gzip', 'live', 'own_bounds', 'own_trace', 'pickle',
                'snapshot', 'snapshot_cache', 'snapshot_stacks', 'unsupported', 'whole_number']
  reader_sources += files('../analyze/formats' / name + '.c')
endforeach
foreach name : ['leaks', 'segments', 'summary', 'tensors']
  reader_sources += files('../analyze/workload_' + name + '.c')
endforeach
foreach name : ['frame_parts', 'other_file', 'pickler', 'segment_map', 'snapshot']
  reader_sources += files('../report' / name + '.c')
endforeach
command_sources += files('export_snapshot.c', 'workload_input.c')

# XLA
protobuf_c = dependency('libprotobuf-c', version: '>= 1.3', required: get_option('command'))
protoc_c = find_program('protoc-c', required: get_option('command'))
if not protobuf_c.found() or not protoc_c.found()
  subdir_done()
endif
reader_dependencies += protobuf_c
reader_sources += custom_target(
  input: '../analyze/formats/xla.proto', output: ['xla.pb-c.c', 'xla.pb-c.h'],
  command: [protoc_c, '--c_out=@OUTDIR@', '--proto_path=@CURRENT_SOURCE_DIR@/../analyze/formats',
            '@PLAINNAME@'])
foreach name : ['xla', 'xla_message', 'xla_names', 'xla_outline', 'xla_packing', 'xplane']
  reader_sources += files('../analyze/formats' / name + '.c')
endforeach
command_sources += files('export_xla.c')
reader_sources += files('../report/xla.c', '../report/xla_frames.c')

# Planning
foreach name : ['gaps', 'order', 'plan', 'puzzle', 'search', 'settle', 'skyline', 'waiting']
  reader_sources += files('../analyze/plan' / name + '.c')
endforeach
reader_sources += files('../report/plan_json.c', '../report/plan_text.c')
command_sources += files('plan.c')

# Replay
reader_sources += files('../analyze/replay/card.c', '../analyze/replay/replay.c',
                        '../report/replay.c', '../ledger/blocks.c', '../pool/backing.c',
                        '../pool/cache.c', '../pool/fit.c', '../pool/pages.c', '../pool/vmm.c')
command_sources += files('replay.c')

page_parts = files('../report/html/style.css', '../report/html/vendor/dygraph.min.js')
foreach name : ['device', 'dom', 'error', 'flame', 'format', 'holders', 'job', 'main', 'memory',
                'model', 'plot', 'segments', 'table', 'timeline']
  page_parts += files('../report/html' / name + '.js')
endforeach
reader_sources += custom_target(
  input: '../report/html/page.html', output: 'html_page.c', depend_files: page_parts,
  command: [find_program('python3'), files('../report/html/bundle.py'), '@INPUT@', '@OUTPUT@'])

report = declare_dependency(
  link_with: static_library('vpreport', reader_sources, dependencies: reader_dependencies,
                            c_args: no_wide_loads),
  dependencies: reader_dependencies)

# A header, so that another libdir recompiles one file.
configure_file(output: 'layout.h', configuration: {'VP_BIN_TO_LIB': '"@0@"'.format(ways['bindir'])})

command_sources += files('command.c', 'diff.c', 'executable.c', 'export.c', 'input.c', 'launch.c',
                         'main.c', 'output.c', 'pace.c', 'probe.c', 'probe_print.c',
                         'probe_worker.c', 'report.c', 'run.c', 'scratch.c', 'simulation.c',
                         'top.c')
vrampool_command = executable('vrampool', command_sources,
                              dependencies: [report, sim_models, cuda_headers, libdl],
                              install: true)

subdir('manual')
