jansson = dependency('jansson', version: '>= 2.11', required: get_option('command'))
if not jansson.found()
  subdir_done()
endif

# The way from bindir to libdir, so that an installed tree can be moved.
bin_parts = (get_option('prefix') / get_option('bindir')).split('/')
lib_parts = (get_option('prefix') / get_option('libdir')).split('/')
shared_parts = 0
foreach part : bin_parts
  if part != lib_parts.get(shared_parts, '/')
    break
  endif
  shared_parts += 1
endforeach
bin_to_lib = '.'
foreach _ : range(shared_parts, bin_parts.length())
  bin_to_lib = bin_to_lib / '..'
endforeach
foreach i : range(shared_parts, lib_parts.length())
  bin_to_lib = bin_to_lib / lib_parts[i]
endforeach

vrampool_command = executable(
  'vrampool',
  files('command.c', 'executable.c', 'launch.c', 'main.c', 'run.c', 'scratch.c', 'simulation.c'),
  c_args: '-DVP_BIN_TO_LIB="@0@"'.format(bin_to_lib),
  dependencies: [base, jansson, sim_models],
  install: true)
