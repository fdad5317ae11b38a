# Meson would give a program a run path to a library that it links as a target. Linked as a plain
# file there is none, and LD_LIBRARY_PATH decides which libcuda.so.1 the program runs on.
cuda_program = declare_dependency(
  link_args: ['-L' + sim_build_dir, '-l:libcuda.so.1'],
  sources: custom_target('driver_built', input: sim_driver, output: 'driver_built.h',
                         command: ['touch', '@OUTPUT@']),
  dependencies: [cuda_headers, threads],
  include_directories: [tests_include, src_include])

# With lines whatever the build's own settings, and with no frame lost to a tail call.
traced_args = ['-g', '-fno-optimize-sibling-calls']

if not get_option('tests').disabled()
  executable('scripted', 'scripted.c', dependencies: [cuda_program, libdl])
  holder = shared_library('holder', 'holder.c', c_args: traced_args, dependencies: cuda_program,
                          link_args: '-Wl,--build-id')
  shared_library('holder_without_id', 'holder.c', c_args: traced_args, dependencies: cuda_program,
                 link_args: '-Wl,--build-id=none')
  executable('scenarios', 'scenarios.c', c_args: traced_args, link_with: holder,
             dependencies: [cuda_program, libdl], include_directories: api_include)
endif

if check.found()
  check_main = declare_dependency(
    link_whole: static_library('check_main', 'check_main.c', dependencies: check,
                               include_directories: tests_include),
    dependencies: [check, base], include_directories: tests_include)
  check_core = declare_dependency(link_with: static_library('vpcore', core_sources,
                                                            dependencies: base),
                                  dependencies: [check_main, libm])
endif
