project('vrampool', 'c',
        version: '0.2.0',
        meson_version: '>= 0.61',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')

project_args = ['-D_GNU_SOURCE', '-DVP_VERSION="@0@"'.format(meson.project_version())]
add_project_arguments(project_args,
                      cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wvla',
                                                 '-Wmissing-prototypes', '-Wformat=2'),
                      language: 'c')

nvidia_headers = ['cuda.h', 'nvml.h']
nvidia_include = get_option('nvidia_include')
if nvidia_include.length() == 0
  foreach header : nvidia_headers
    folder = run_command('bash', '-c', 'source "$0" && header_folder "$1"',
                         files('scripts/common.sh'), header, check: false).stdout().strip()
    # The compiler searches /usr/include itself, and -isystem would move it ahead of its own.
    if import('fs').is_dir(folder) and folder not in nvidia_include + ['', '/usr/include']
      nvidia_include += folder
    endif
  endforeach
endif
# Gauges are stored one by one, and a wider load of them would stall.
no_wide_loads = cc.get_supported_arguments('-fno-tree-slp-vectorize')

cuda_args = []
foreach folder : nvidia_include
  cuda_args += '-isystem' + folder
endforeach
header_advice = ('Run scripts/setup, which fetches the headers; or set CUDA_HOME to a toolkit of ' +
                 '13.0 or newer; or name their folders in -Dnvidia_include.')
foreach header : nvidia_headers
  if not cc.has_header(header, args: cuda_args)
    error(header + ' was not found. ' + header_advice)
  endif
endforeach
if cc.compute_int('CUDA_VERSION', prefix: '#include <cuda.h>', args: cuda_args,
                  guess: 13000) < 13000
  error('cuda.h is older than 13.0. ' + header_advice)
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
