tests_include = include_directories('.')

subdir('support')
subdir('replay')
subdir('conformance')
subdir('bench')
if not get_option('tests').disabled()
  subdir('loader')
  subdir('preload')
  subdir('faults')
  subdir('cli')
  subdir('trace')
  subdir('ooms')
  if is_variable('report')
    subdir('fuzz')
  endif
  subdir('stack')
  subdir('soak')
endif
if check.found()
  subdir('unit')
  subdir('sim')
endif
