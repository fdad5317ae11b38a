subdir('base')

# No CUDA types, globals or I/O. The library and replay share the first.
pool_sources = files('ledger/account.c', 'ledger/blocks.c', 'pool/backing.c', 'pool/cache.c',
                     'pool/fit.c', 'pool/pages.c', 'pool/pool.c', 'pool/vmm.c', 'pool/vmm_pool.c')
core_sources = pool_sources + files('ledger/handles.c', 'ledger/kept_handles.c', 'pool/vmm_check.c',
                                    'stats/cover.c', 'stats/meter.c')

# The way from each of bindir and libdir to the other, so that an installed tree can be moved.
ways = {}
foreach from, to : {'bindir': 'libdir', 'libdir': 'bindir'}
  from_parts = (get_option('prefix') / get_option(from)).split('/')
  to_parts = (get_option('prefix') / get_option(to)).split('/')
  shared_parts = 0
  foreach part : from_parts
    if part != to_parts.get(shared_parts, '/')
      break
    endif
    shared_parts += 1
  endforeach
  way = ''
  foreach _ : range(shared_parts, from_parts.length())
    way = way / '..'
  endforeach
  foreach i : range(shared_parts, to_parts.length())
    way = way / to_parts[i]
  endforeach
  ways += {from: way}
endforeach

subdir('sim')
subdir('preload')

wanted = get_option('command')
command_dependencies = [
  base, libm,
  dependency('jansson', version: '>= 2.11', required: wanted),
  dependency('libdw', required: wanted),
  dependency('libprotobuf-c', version: '>= 1.3', required: wanted),
  dependency('zlib', required: wanted),
  cc.find_library('csv', has_headers: 'csv.h', required: wanted),
  cc.find_library('yajl', has_headers: 'yajl/yajl_parse.h', required: wanted),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h', required: wanted),
]
protoc_c = find_program('protoc-c', required: wanted)
foreach needed : command_dependencies + [protoc_c]
  if not needed.found()
    subdir_done()
  endif
endforeach
subdir('analyze')
subdir('report')
subdir('cli')
