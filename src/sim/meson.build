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
                'copy_calls', 'device', 'errors', 'event', 'graph', 'green', 'host_memory',
                'launch', 'memory', 'memset', 'module', 'objects', 'pointer', 'pool', 'process',
                'share', 'signals', 'store', 'stream', 'vmm', 'work']
  sim_driver_sources += files('driver' / name + '.c')
endforeach

sim_driver = shared_library('cuda', sim_driver_sources, kwargs: sim_library)
sim_nvml = shared_library('nvidia-ml', 'nvml/device.c', 'nvml/library.c', 'nvml/rates.c',
                          kwargs: sim_library)
