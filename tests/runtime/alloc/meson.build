shared_module('newer_driver', 'newer_driver.c')
shared_module('slow_free', 'slow_free.c', dependencies: [cuda_headers, libdl])
