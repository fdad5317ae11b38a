unlinked = declare_dependency(dependencies: [cuda_headers, libdl],
                              include_directories: tests_include)
linked = declare_dependency(dependencies: [unlinked, cuda_program], compile_args: '-DLINKED')
per_thread = '-DCUDA_API_PER_THREAD_DEFAULT_STREAM'

executable('host', 'host.c', dependencies: unlinked)
executable('lookups', 'lookups.c', dependencies: unlinked)
executable('one_block', 'one_block.c', dependencies: linked)

executable('looks_up', 'workload.c', dependencies: unlinked)
executable('looks_up_per_thread', 'workload.c', dependencies: unlinked, c_args: per_thread)
foreach name, flags : {
  'lazy': [[], ['-Wl,-z,lazy']],
  'now': [[], ['-Wl,-z,now']],
  'no_plt': [['-fno-plt'], []],
  'no_pie': [['-fno-pie'], ['-no-pie']],
  'per_thread': [[per_thread], []],
}
  executable('linked_' + name, 'workload.c', dependencies: linked, c_args: flags[0],
             link_args: flags[1])
endforeach
shared_module('linked_plugin', 'workload.c', dependencies: linked)

shared_module('by_next', 'forwarder.c', dependencies: unlinked, c_args: '-DBY_NEXT')
executable('linked_to_shim', 'workload.c', dependencies: unlinked, c_args: '-DLINKED',
           link_with: shared_library('by_handle', 'forwarder.c', dependencies: unlinked))

foreach number : ['1', '2', '3']
  shared_module('bystander' + number, 'bystander.c', dependencies: unlinked,
                c_args: '-DNUMBER=' + number, build_rpath: '$ORIGIN/siblings')
endforeach
shared_module('sparse_driver', 'bystander.c', dependencies: unlinked, c_args: '-DNUMBER=0',
              link_args: '-Wl,-soname,libcuda.so.1')
shared_module('thin_loader', 'thin_loader.c', dependencies: unlinked,
              include_directories: src_include, link_args: '-Wl,-soname,libcuda.so.1')
shared_module('lookup_spy', 'lookup_spy.c', dependencies: unlinked)

executable('api_user', 'api_user.c', dependencies: [cuda_program, libdl],
           include_directories: api_include)
