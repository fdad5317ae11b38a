tests_include = include_directories('.')

subdir('support')
subdir('replay')
subdir('conformance')
subdir('bench')
subdir('gpu')
if not get_option('tests').disabled()
  subdir('stack')
  subdir('runtime/alloc')
  subdir('runtime/pools')
  subdir('runtime/track')
  subdir('runtime/service')
  subdir('trace')
  subdir('preload')
  subdir('analyze/findings')
  subdir('analyze/ooms')
  subdir('cli')
  subdir('faults')
  subdir('soak')
  if is_variable('report')
    subdir('fuzz')
  endif
endif

# Unit tests
if check.found()
  subdir('base')
  subdir('ledger')
  subdir('pool')
  subdir('stats')
  subdir('sim')
  if is_variable('report')
    subdir('analyze/files')
    subdir('analyze/plan')
    subdir('analyze/tensors')
  endif
endif
