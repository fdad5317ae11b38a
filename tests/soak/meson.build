executable('soak', 'soak.c', 'operations.c', dependencies: [cuda_program, threads, libdl],
           include_directories: api_include)
