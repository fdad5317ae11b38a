executable('growers', 'growers.c', c_args: traced_args, dependencies: cuda_program)
