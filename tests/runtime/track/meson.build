mock_c10 = shared_library('c10', 'mock_c10.c', include_directories: src_include)
shared_library('c10_cuda', 'mock_c10_cuda.c', include_directories: src_include,
               link_with: mock_c10, dependencies: cuda_program)
executable('trainer', 'trainer.c', c_args: traced_args, include_directories: src_include,
           dependencies: libdl)
executable('hoarder', 'hoarder.c', include_directories: [src_include, api_include],
           link_with: mock_c10, dependencies: [cuda_program, libdl])
shared_module('future_location', 'future_location.c', dependencies: [cuda_headers, libdl])
