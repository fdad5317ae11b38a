subdir('base')
subdir('sim')
subdir('preload')
if not get_option('command').disabled()
  subdir('cli')
endif
