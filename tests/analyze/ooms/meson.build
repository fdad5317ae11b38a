# With lines, and with no frame lost to a tail call.
refused_args = ['-g', '-fno-optimize-sibling-calls']
# Its file's name makes it RMM's cache.
closed_cache = shared_library('rmm', 'closed_cache.c', c_args: refused_args,
                              dependencies: cuda_program)
executable('refused', 'refused.c', c_args: refused_args, link_with: closed_cache,
           dependencies: cuda_program)
# Preloaded, these take its place.
foreach name : ['nccl', 'cusolver']
  shared_module(name, 'closed_cache.c', c_args: refused_args, dependencies: cuda_program)
endforeach
shared_module('early', 'early.c', dependencies: cuda_program)
