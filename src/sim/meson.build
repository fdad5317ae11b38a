sim_models = declare_dependency(
  link_with: static_library('vpsim_models', 'models.c', dependencies: base,
                            gnu_symbol_visibility: 'hidden', pic: true),
  dependencies: base)

sim_common = declare_dependency(
  link_with: static_library('vpsim_common', 'machine.c', 'settings.c',
                            dependencies: [base, threads], gnu_symbol_visibility: 'hidden',
                            pic: true),
  dependencies: [sim_models, cuda_headers, threads, libdl])

sim_build_dir = meson.current_build_dir()
sim_library = {
  'name_suffix': 'so.1',
  'dependencies': sim_common,
  'gnu_symbol_visibility': 'hidden',
  # A preloaded hook must not take the place of the simulator's own function in a lookup.
  'link_args': ['-Wl,-Bsymbolic',
                '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  'link_depends': 'exports.map',
  'install': true,
  'install_dir': get_option('libdir') / 'vrampool' / 'sim',
}

sim_driver_sources = []
foreach name : ['access', 'addresses', 'array', 'calls', 'capture', 'context', 'copy',
                'copy_calls', 'device', 'errors', 'event', 'graph', 'graph_memory', 'green',
                'host_memory', 'launch', 'memory', 'memset', 'module', 'multicast', 'objects',
                'pointer', 'pool', 'pool_places', 'process', 'share', 'shim_access', 'signals',
                'store', 'stream', 'tensor_map', 'vmm', 'work']
  sim_driver_sources += files('driver' / name + '.c')
endforeach

sim_driver = shared_library('cuda', sim_driver_sources, kwargs: sim_library)

generate = [find_program('python3'), files('libraries/generate.py'), '@INPUT@', '@OUTPUT@']
header_path = {}
foreach header : ['nvml.h', 'cuda_runtime_api.h', 'driver_types.h']
  # Wherever the compiler finds it.
  found = run_command(cc.cmd_array(), cuda_args, '-M', '-MG', '-include', header, '-x', 'c',
                      '/dev/null', check: true).stdout().replace('\\ ', '\t').split(' ')
  foreach word : found
    if word.strip().endswith('/' + header) and not header_path.has_key(header)
      header_path += {header: word.strip().replace('\t', ' ')}
    endif
  endforeach
  if not header_path.has_key(header)
    error(header + ' was not found. Run scripts/setup, or name its folder in -Dnvidia_include.')
  endif
endforeach

sim_nvml = shared_library(
  'nvidia-ml', 'nvml/device.c', 'nvml/library.c', 'nvml/rates.c', 'libraries/library.c',
  custom_target(input: 'nvml/nvml.names', output: 'nvml_boring.c',
                command: [generate, header_path['nvml.h']]),
  kwargs: sim_library)

# Each stub has the real library's name, and a symbol version of that name.
foreach name, majors : {'cudart': [12, 13], 'cublas': [12, 13], 'cublasLt': [12, 13],
                        'nvrtc': [12, 13], 'cudnn': [9], 'nccl': [2]}
  if name == 'cudart'
    sources = files('runtime/calls.c', 'runtime/devices.c', 'runtime/kernels.c',
                    'runtime/memory.c', 'runtime/python_path.c', 'runtime/streams.c')
    listing = 'runtime/cudart.names'
    headers = [header_path['cuda_runtime_api.h'], header_path['driver_types.h']]
  else
    sources = files('libraries' / name + '.c')
    if name == 'nccl'
      sources += files('libraries/nccl_reduce.c', 'libraries/nccl_twins.c')
    endif
    listing = 'libraries' / name + '.names'
    headers = []
  endif
  boring = custom_target(input: listing, output: name + '_boring.c', command: [generate, headers],
                         depend_files: 'libraries/generate.py')
  foreach major : majors
    soname = 'lib@0@.so.@1@'.format(name, major)
    versions = configure_file(input: 'libraries/exports.map.in', output: soname + '.map',
                              configuration: {'SONAME': soname})
    # Meson wants two names for the two targets, and adds the prefix to a name.
    prefix = major == 12 ? '' : 'lib'
    shared_library(
      major == 12 ? 'lib' + name : name, sources, 'libraries/library.c', boring,
      c_args: '-DSIM_CUDA_MAJOR=@0@'.format(major),
      name_prefix: prefix,
      kwargs: sim_library + {'name_suffix': 'so.@0@'.format(major), 'link_depends': versions,
                             'link_args': ['-Wl,-Bsymbolic', '-Wl,--version-script=' +
                                           sim_build_dir / soname + '.map']})
  endforeach
endforeach

# The Python shim lies beside the libraries, in the build tree too.
install_subdir('python', install_dir: sim_library['install_dir'],
               exclude_directories: ['__pycache__', 'vrampool_sim/__pycache__',
                                     'vrampool_sim/values/__pycache__'])
run_command('ln', '-sfn', meson.current_source_dir() / 'python', sim_build_dir / 'python',
            check: true)

subdir('guard')
