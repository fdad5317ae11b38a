foreach name : ['options', 'quantity', 'ranges', 'text']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [check_main, libm]),
       suite: 'unit', timeout: 300)
endforeach
