executable('alloc_free', 'alloc_free.c', dependencies: cuda_program)
