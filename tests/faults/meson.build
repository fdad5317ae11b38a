executable('trouble', 'trouble.c', dependencies: cuda_program)
executable('starved', 'starved.c', dependencies: [cuda_program, libdl], export_dynamic: true)
