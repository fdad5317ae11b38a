sim_models = declare_dependency(
  link_with: static_library('vpsim_models', 'models.c', dependencies: base,
                            gnu_symbol_visibility: 'hidden', pic: true),
  dependencies: base)
