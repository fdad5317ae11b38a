executable('sleeper', 'sleeper.c', dependencies: [cuda_program, libdl],
           include_directories: api_include)
