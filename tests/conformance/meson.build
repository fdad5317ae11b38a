executable('conformance', 'captures.c', 'contexts.c', 'frees.c', 'handles.c', 'helpers.c', 'main.c',
           'partner.c', 'pointers.c', 'pressure.c', 'sharing.c', dependencies: cuda_program)
