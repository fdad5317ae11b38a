# It is preloaded into shells and the system's tools, which have no sanitizer's runtime.
shared_module('vrampool-guard', 'hooks.c', 'names.c', 'programs.c', 'rules.c',
              '../../base/text.c',
              include_directories: src_include, dependencies: [threads, libdl],
              gnu_symbol_visibility: 'hidden', override_options: ['b_sanitize=none'],
              install: true, install_dir: get_option('libdir') / 'vrampool' / 'sim' / 'guard')
