check_main = declare_dependency(
  link_whole: static_library('check_main', 'main.c', dependencies: check,
                             include_directories: tests_include),
  dependencies: [check, base], include_directories: tests_include)

core = static_library('vpcore', core_sources, dependencies: base)
foreach name : ['blocks', 'cache', 'handles', 'meter', 'options', 'quantity', 'ranges', 'text',
                'vmm']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: core,
                        dependencies: [check_main, libm]),
       suite: 'unit', timeout: 300)
endforeach

if is_variable('report')
  test('leaks', executable('test_leaks', 'test_leaks.c', dependencies: [check_main, report]),
       suite: 'unit', timeout: 300)
endif
