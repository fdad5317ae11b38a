# The man page and the completions are made from the command's own help.
if get_option('b_sanitize') != 'none'
  # Older sanitizer runtimes crash at random unless started as scripts/test starts them.
  subdir_done()
endif

help_source = vrampool_command
if meson.is_cross_build()
  # A second copy of the command, for the machine that builds.
  native_needs = []
  if add_languages('c', native: true, required: false)
    native_cc = meson.get_compiler('c', native: true)
    foreach name : ['jansson', 'libdw', 'libprotobuf-c', 'zlib']
      native_needs += dependency(name, native: true, required: false)
    endforeach
    foreach name : ['csv', 'iberty', 'yajl', 'm', 'dl']
      native_needs += native_cc.find_library(name, required: false)
    endforeach
  endif
  has_needs = native_needs.length() > 0
  foreach need : native_needs
    has_needs = has_needs and need.found()
  endforeach
  if not has_needs
    warning('No man page or completions: they need a compiler, Jansson, libcsv, libdw, ' +
            'libiberty, protobuf-c, yajl and zlib for the machine that builds.')
    subdir_done()
  endif
  native = {'native': true, 'c_args': [project_args, cuda_args], 'dependencies': native_needs,
            'include_directories': [src_include, include_directories('..')],
            'override_options': ['optimization=0', 'debug=false']}
  help_source = executable(
    'vrampool_for_help', command_sources, analyze_sources, report_sources, '../../sim/models.c',
    link_with: static_library('vpbase_for_help', base_sources, kwargs: native), kwargs: native)
endif

datadir = get_option('datadir')
custom_target(
  'manual', input: help_source,
  output: ['vrampool.1', 'vrampool', '_vrampool', 'vrampool.fish'],
  command: [find_program('python3'), '-B', files('render.py'), '@INPUT@', '@OUTPUT@'],
  depend_files: ['completion.bash', 'pages.py'],
  install: true,
  install_dir: [get_option('mandir') / 'man1', datadir / 'bash-completion/completions',
                datadir / 'zsh/site-functions', datadir / 'fish/vendor_completions.d'])
