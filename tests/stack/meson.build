native_probe_sources = files('native_probe.c', '../../src/stack/switch.S')
foreach name : ['cfi', 'maps', 'memo', 'modules', 'native', 'python', 'room', 'sites']
  native_probe_sources += files('../../src/stack' / name + '.c')
endforeach
native_probe = shared_library(
  'native_probe', native_probe_sources, dependencies: [base, libdl, threads],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--wrap=malloc,--wrap=realloc,--wrap=strndup,--wrap=vp_quiet_open')

native_variants = {
  'O2': [['-O2', '-fomit-frame-pointer'], []],
  'O0': [['-O0'], []],
  'no_pie': [['-O2', '-fno-pie'], ['-no-pie']],
}
foreach linker : ['gold', 'lld']
  if cc.has_link_argument('-fuse-ld=' + linker)
    native_variants += {linker: [['-O2'], ['-fuse-ld=' + linker]]}
  endif
endforeach
foreach name, flags : native_variants
  executable('native_' + name, 'native_cases.c', c_args: ['-g'] + flags[0],
             link_args: ['-Wl,--build-id'] + flags[1], link_with: native_probe,
             include_directories: src_include, dependencies: [libdl, threads])
endforeach

foreach bytes : ['999', '1000', '2000']
  shared_module('native_plugin' + bytes, 'native_plugin.c', link_args: '-Wl,--build-id',
                c_args: ['-O2', '-fno-sanitize=all', '-DFRAME_BYTES=' + bytes])
endforeach

# Bound at load, since binding a call lazily takes most of a small stack by itself.
executable('host', 'host.c', c_args: traced_args, link_args: '-Wl,-z,now',
           dependencies: [cuda_program, libdl], include_directories: api_include)
shared_module('open_spy', 'open_spy.c', link_args: '-Wl,-z,now', dependencies: libdl)
