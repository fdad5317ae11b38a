executable('churn', 'churn.c', 'churn_kinds.c', dependencies: [cuda_program, libdl])
executable('random_calls', 'random_calls.c', dependencies: cuda_program)
