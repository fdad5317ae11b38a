foreach name : ['puppet', 'churn']
  executable(name, name + '.c', dependencies: [cuda_program, threads, libdl],
             include_directories: src_include)
endforeach
shared_module('newer_driver', 'newer_driver.c')
