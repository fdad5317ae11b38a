executable('conformance', 'captures.c', 'contexts.c', 'frees.c', 'handles.c', 'helpers.c', 'main.c',
           'partner.c', 'pointers.c', 'pressure.c', 'reuse.c', 'sharing.c',
           dependencies: [cuda_program, libdl],
           link_depends: shared_module('deep_bound', 'deep_bound.c', dependencies: cuda_program))
