foreach name, sources : {'puppet': ['puppet.c'], 'churn': ['churn.c', 'churn_kinds.c']}
  executable(name, sources, dependencies: [cuda_program, threads, libdl],
             include_directories: src_include)
endforeach
executable('api_user', 'api_user.c', dependencies: [cuda_program, libdl],
           include_directories: api_include)
shared_module('newer_driver', 'newer_driver.c')
shared_module('slow_free', 'slow_free.c', dependencies: [cuda_headers, libdl])
executable('sleeper', 'sleeper.c', dependencies: [cuda_program, threads, libdl],
           include_directories: [api_include, src_include])
