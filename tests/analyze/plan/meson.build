test('exact', executable('test_exact', 'test_exact.c', dependencies: [check_main, report]),
     suite: 'unit', timeout: 300)
