executable('replay', 'replay.c', 'trace.c', dependencies: cuda_program,
           include_directories: tests_include)
