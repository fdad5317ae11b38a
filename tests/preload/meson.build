foreach name : ['puppet', 'churn']
  executable(name, name + '.c', dependencies: [cuda_program, threads, libdl],
             include_directories: src_include)
endforeach
shared_module('newer_driver', 'newer_driver.c')
shared_module('slow_free', 'slow_free.c', dependencies: [cuda_headers, libdl])
