# With lines whatever the build's own settings, and with no frame lost to a tail call.
traced_args = ['-g', '-fno-optimize-sibling-calls']
holder = shared_library('holder', 'holder.c', c_args: traced_args, dependencies: cuda_program,
                        link_args: '-Wl,--build-id')
executable('scenes', 'scenes.c', c_args: traced_args, link_with: holder,
           dependencies: [cuda_program, threads, libdl], include_directories: api_include)
executable('habits', 'habits.c', c_args: traced_args, dependencies: cuda_program)
shared_library('holder_without_id', 'holder.c', c_args: traced_args, dependencies: cuda_program,
               link_args: '-Wl,--build-id=none')
shared_module('remote_disk', 'remote_disk.c')
shared_module('stalled_disk', 'stalled_disk.c', dependencies: libdl)
shared_module('no_leases', 'no_leases.c', dependencies: libdl)
