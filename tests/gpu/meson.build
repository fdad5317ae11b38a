# The cases of gpu-check. They share the conformance cases' main and helpers.
executable('probes', 'attributes.c', 'beside.c', 'controls.c', 'figures.c', 'host_handle.c',
           'machine.c', 'pairs.c', 'probes.c', 'retry.c', '../conformance/helpers.c',
           '../conformance/main.c', dependencies: [cuda_program, libdl])
shared_module('backtrace', 'backtrace.c')
if not get_option('tests').disabled()
  shared_module('saboteur', 'saboteur.c', dependencies: [cuda_headers, libdl],
                include_directories: api_include)
  executable('print_ptx', 'print_ptx.c', include_directories: tests_include)
endif
