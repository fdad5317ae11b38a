# Other builds only compile them, which keeps them in step and gives the linter their flags.
fuzzes = get_option('c_args').contains('-fsanitize=fuzzer-no-link')
foreach name, arguments : {'log': [], 'trace': ['-DREADS_TRACE']}
  build_target('fuzz_' + name, 'fuzz_readers.c', c_args: arguments, dependencies: report,
               target_type: fuzzes ? 'executable' : 'static_library',
               link_args: fuzzes ? '-fsanitize=fuzzer' : [])
endforeach
foreach name : ['csv', 'snapshot', 'xla', 'xplane']
  build_target('fuzz_' + name, 'fuzz_formats.c', c_args: '-DFORMAT=vp_@0@_format'.format(name),
               dependencies: report, target_type: fuzzes ? 'executable' : 'static_library',
               link_args: fuzzes ? '-fsanitize=fuzzer' : [])
endforeach
