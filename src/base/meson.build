base_sources = files('caches.c', 'clock.c', 'disk_room.c', 'limit_setting.c', 'lock.c', 'message.c',
                     'options.c', 'own_file.c', 'quantity.c', 'quiet_io.c', 'ranges.c',
                     'secret_words.c', 'secrets.c', 'text.c')

base = declare_dependency(
  link_with: static_library('vpbase', base_sources, include_directories: src_include,
                            gnu_symbol_visibility: 'hidden', pic: true),
  include_directories: src_include)
