foreach name : ['meter']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: check_core),
       suite: 'unit', timeout: 300)
endforeach
executable('allocating', 'allocating.c', dependencies: [cuda_program, libdl])
