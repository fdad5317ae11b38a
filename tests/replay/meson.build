executable('replay', 'replay.c', 'trace.c', dependencies: [cuda_program, libdl],
           include_directories: tests_include)
