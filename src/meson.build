subdir('base')

# No CUDA types, globals or I/O.
core_sources = files('ledger/account.c', 'ledger/blocks.c', 'ledger/handles.c',
                     'ledger/kept_handles.c', 'pool/backing.c', 'pool/cache.c', 'pool/fit.c',
                     'pool/pages.c', 'pool/vmm.c', 'pool/vmm_check.c', 'stats/cover.c',
                     'stats/meter.c')

subdir('sim')
subdir('preload')
if not get_option('command').disabled()
  subdir('cli')
endif
