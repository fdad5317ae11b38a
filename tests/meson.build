tests_include = include_directories('.')

subdir('support')
if not get_option('tests').disabled()
  subdir('preload')
  subdir('cli')
endif
if check.found()
  subdir('unit')
  subdir('sim')
endif
