# Meson would give a program a run path to a library that it links as a target. Linked as a plain
# file there is none, and LD_LIBRARY_PATH decides which libcuda.so.1 the program runs on.
cuda_program = declare_dependency(
  link_args: ['-L' + sim_build_dir, '-l:libcuda.so.1'],
  sources: custom_target('driver_built', input: sim_driver, output: 'driver_built.h',
                         command: ['touch', '@OUTPUT@']),
  dependencies: [cuda_headers, threads],
  include_directories: [tests_include, src_include])
