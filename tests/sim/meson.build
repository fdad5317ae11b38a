foreach name : ['captures', 'contexts', 'copies', 'lookups', 'memory', 'nvml', 'processes',
                'tensor_maps', 'vmm', 'work']
  program = executable('test_' + name, 'test_' + name + '.c', 'fixture.c',
                       dependencies: [check_main, cuda_program, libdl],
                       link_with: name == 'nvml' ? sim_nvml : [])
  test(name, program, env: {'LD_LIBRARY_PATH': sim_build_dir}, suite: 'sim', timeout: 300)
endforeach

shared_module('no_network', 'no_network.c')
