subdir('instant')
# Also a module, so that Python can call its main under frames of its own.
pairs = {'sources': ['pairs.c', 'steps.c', '../replay/trace.c'],
         'c_args': '-fno-optimize-sibling-calls', 'include_directories': tests_include,
         'dependencies': [cuda_program, threads, libdl, libm]}
executable('pairs', kwargs: pairs)
shared_module('pairs_module', kwargs: pairs)
