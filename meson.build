project('vrampool', 'c',
        version: '0.1.0',
        meson_version: '>= 0.61',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')

add_project_arguments('-D_GNU_SOURCE', '-DVP_VERSION="@0@"'.format(meson.project_version()),
                      cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wvla',
                                                 '-Wmissing-prototypes', '-Wformat=2'),
                      language: 'c')

cuda_args = []
foreach folder : get_option('nvidia_include')
  cuda_args += '-isystem' + folder
endforeach
foreach header : ['cuda.h', 'nvml.h']
  if not cc.has_header(header, args: cuda_args)
    error(header + ' was not found. Run scripts/setup, or name its folder in -Dnvidia_include.')
  endif
endforeach
if cc.compute_int('CUDA_VERSION', prefix: '#include <cuda.h>', args: cuda_args,
                  guess: 13000) < 13000
  error('cuda.h is older than 13.0. Run scripts/setup, which fetches a newer one.')
endif
cc.has_header('uthash.h', required: true)

cuda_headers = declare_dependency(compile_args: cuda_args)
threads = dependency('threads')
libdl = cc.find_library('dl')
libm = cc.find_library('m')
src_include = include_directories('src')
api_include = include_directories('include')

subdir('src')

check = dependency('check', required: get_option('tests'))
subdir('tests')
