command_sources = files('main.c')
foreach folder, names : {
  'common': ['command', 'flags', 'help', 'input', 'last_run', 'output', 'pace', 'scratch',
             'workload_input'],
  'control': ['control', 'target'],
  'run': ['executable', 'launch', 'probe', 'probe_print', 'probe_worker', 'run', 'simulation'],
  'fit': ['allowance', 'command', 'environment', 'job', 'json', 'judge', 'notes', 'search', 'text',
          'trial'],
  'reports': ['diff', 'explain', 'export', 'export_snapshot', 'export_xla', 'plan', 'replay',
              'report', 'top'],
}
  foreach name : names
    command_sources += files(folder / name + '.c')
  endforeach
endforeach

# A header, so that another libdir recompiles one file.
configure_file(output: 'layout.h', configuration: {'VP_BIN_TO_LIB': '"@0@"'.format(ways['bindir'])})

vrampool_command = executable('vrampool', command_sources,
                              dependencies: [report, sim_models, cuda_headers, libdl],
                              install: true)

subdir('manual')
