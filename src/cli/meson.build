jansson = dependency('jansson', version: '>= 2.11', required: get_option('command'))
if not jansson.found()
  subdir_done()
endif

analyze = declare_dependency(
  link_with: static_library(
    'vpanalyze',
    files('../analyze/figures.c', '../analyze/lines.c', '../analyze/liveness.c',
          '../analyze/log.c', '../analyze/model.c', '../analyze/reconciliation.c',
          '../analyze/records.c', '../analyze/sources.c', '../analyze/timeline.c'),
    dependencies: [base, jansson, libm]),
  dependencies: [base, jansson, libm])

report = declare_dependency(
  link_with: static_library(
    'vpreport',
    files('../report/chart.c', '../report/json.c', '../report/labels.c', '../report/page.c',
          '../report/text.c'),
    dependencies: analyze),
  dependencies: analyze)

# The way from bindir to libdir, so that an installed tree can be moved.
bin_parts = (get_option('prefix') / get_option('bindir')).split('/')
lib_parts = (get_option('prefix') / get_option('libdir')).split('/')
shared_parts = 0
foreach part : bin_parts
  if part != lib_parts.get(shared_parts, '/')
    break
  endif
  shared_parts += 1
endforeach
bin_to_lib = ''
foreach _ : range(shared_parts, bin_parts.length())
  bin_to_lib = bin_to_lib / '..'
endforeach
foreach i : range(shared_parts, lib_parts.length())
  bin_to_lib = bin_to_lib / lib_parts[i]
endforeach

vrampool_command = executable(
  'vrampool',
  files('command.c', 'executable.c', 'launch.c', 'main.c', 'probe.c', 'probe_print.c',
        'probe_worker.c', 'report.c', 'run.c', 'scratch.c', 'simulation.c'),
  c_args: '-DVP_BIN_TO_LIB="@0@"'.format(bin_to_lib),
  dependencies: [report, sim_models, cuda_headers, libdl],
  install: true)
