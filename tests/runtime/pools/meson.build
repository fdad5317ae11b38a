executable('churn', 'churn.c', 'churn_kinds.c', dependencies: [cuda_program, libdl])
