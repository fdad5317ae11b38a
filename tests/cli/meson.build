executable('workload', 'workload.c', dependencies: [cuda_headers, libdl])

# Tests give it the driver's name through a link.
shared_module('faulty_driver', 'faulty_driver.c', dependencies: cuda_headers,
              override_options: ['b_sanitize=none'])
