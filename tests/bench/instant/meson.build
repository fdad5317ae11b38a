# The first definition of a name wins, and the archive comes last.
instant_driver = shared_library(
  'cuda', 'instant.c', name_suffix: 'so.1', dependencies: sim_common,
  link_whole: static_library('strict', objects: sim_driver.extract_all_objects(recursive: false)),
  link_args: sim_library['link_args'] + ['-Wl,--allow-multiple-definition'],
  gnu_symbol_visibility: 'hidden')
shared_module('instant_runtime', 'runtime.c', link_with: instant_driver,
              dependencies: cuda_headers, include_directories: src_include)
