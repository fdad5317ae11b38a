check_main = declare_dependency(
  link_whole: static_library('check_main', 'main.c', dependencies: check,
                             include_directories: tests_include),
  dependencies: [check, base], include_directories: tests_include)
