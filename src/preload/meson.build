# Compiled in rather than linked from src/base, so that every file gets the old symbol versions.
preload_sources = base_sources + core_sources + files('dlopen.S', 'dlsym.S', 'pytorch_stubs.S',
                                                     '../stack/switch.S')
foreach folder, names : {
  'base': ['host', 'own_socket'],
  'driver': ['array_size', 'definitions', 'driver', 'hazards', 'loader', 'nvml_card', 'nvml_pace',
             'thin_loader'],
  'runtime/core': ['call_site', 'context', 'context_end', 'device', 'errors', 'guard', 'peers',
                   'process', 'training', 'worker'],
  'runtime/sync': ['call_gate', 'capture', 'events', 'fence', 'idle', 'quiesce'],
  'runtime/alloc': ['allocate', 'allocation', 'device_pool', 'dummy_free', 'free', 'limit',
                    'pending', 'pointers', 'reclaim', 'request', 'retry'],
  'runtime/pools': ['backend', 'handle_cache', 'handle_table', 'offload', 'scrub', 'setup'],
  'runtime/track': ['code_size', 'driver_pools', 'loaded_code', 'memory_info', 'physical',
                    'tensors', 'unpooled', 'untracked'],
  'runtime/work': ['launch', 'stream_ordered', 'timer', 'transfer', 'work'],
  'runtime/service': ['bypass', 'control', 'control_request', 'log', 'oom', 'oom_summary',
                      'sampler', 'session', 'sleep', 'trim', 'wiring'],
  'stack': ['cfi', 'maps', 'memo', 'modules', 'native', 'python', 'room', 'sites'],
  'trace': ['chapters', 'encoder', 'events', 'journal', 'sink', 'sink_journals', 'sites',
            'tensor_books', 'tensor_state', 'tensors', 'writer'],
  'stats': ['log_file', 'records', 'start_record', 'untracked_estimate'],
  'preload': ['api', 'captures', 'contexts', 'copies', 'endpoints', 'entry', 'forwarded',
              'launches', 'load', 'lookup', 'memory', 'pointers', 'pytorch', 'sanitizer',
              'stream_ordered', 'unload', 'unpooled'],
}
  foreach name : names
    preload_sources += files('..' / folder / name + '.c')
  endforeach
endforeach

# A header, so that another libdir recompiles one file.
configure_file(output: 'library_layout.h',
               configuration: {'VP_LIB_TO_BIN': '"@0@"'.format(ways['libdir'])})

whole_program = cc.get_id() == 'gcc' ? ['-flto'] : []
# The symbol versions are set by top-level assembly, which reaches only one partition.
one_partition = cc.get_id() == 'gcc' ? ['-flto-partition=one'] : []
# So that a change of the ledger stays in registers, and is not first zeroed on the stack.
split_structs = cc.get_supported_arguments('--param=sra-max-scalarization-size-Ospeed=256')
exports = meson.current_source_dir() / 'exports.map'
library = shared_library(
  'vrampool', preload_sources,
  c_args: ['-include', meson.project_source_root() / 'src/driver/old_glibc.h', '-fno-plt',
           whole_program, no_wide_loads, split_structs],
  include_directories: [src_include, api_include],
  dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden',
  # Before glibc 2.34, the dl and pthread functions are in these two.
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete', '-Wl,-z,now',
              '-Wl,-Bsymbolic-functions', '-Wl,--push-state,--no-as-needed', '-l:libdl.so.2',
              '-l:libpthread.so.0', '-Wl,--pop-state', whole_program, one_partition],
  link_depends: exports,
  install: true)

install_headers('../../include/vrampool.h')
import('pkgconfig').generate(
  name: 'vrampool', libraries: '-ldl',
  description: 'Optional API of the vrampool preload; programs do not link the library',
  variables: {'preload': '${prefix}' / get_option('libdir') / 'libvrampool.so'})
