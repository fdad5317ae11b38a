foreach name : ['line_parser']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [check_main, report]),
       suite: 'unit', timeout: 300)
endforeach
