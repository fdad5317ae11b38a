shared_module('remote_disk', 'remote_disk.c')
shared_module('stalled_disk', 'stalled_disk.c', dependencies: libdl)
shared_module('no_leases', 'no_leases.c', dependencies: libdl)
executable('week_trainer', 'week_trainer.c', c_args: traced_args, dependencies: cuda_program,
           link_with: mock_c10)
