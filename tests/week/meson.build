executable('trainer', 'trainer.c', c_args: traced_args, include_directories: src_include,
           dependencies: cuda_program, link_with: mock_c10)
