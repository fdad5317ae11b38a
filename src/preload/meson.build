# Compiled in rather than linked from src/base, so that every file gets the old symbol versions.
preload_sources = base_sources + core_sources + files(
  '../driver/driver.c', '../driver/loader.c', '../driver/nvml_card.c',
  '../runtime/alloc.c', '../runtime/allocation.c', '../runtime/capture.c', '../runtime/context.c',
  '../runtime/context_end.c', '../runtime/device.c', '../runtime/fence.c', '../runtime/free.c',
  '../runtime/give_back.c', '../runtime/idle.c', '../runtime/peers.c', '../runtime/physical.c',
  '../runtime/pointers.c', '../runtime/process.c', '../runtime/retry.c', '../runtime/reuse.c',
  '../runtime/sampler.c', '../runtime/session.c', '../runtime/timer.c', '../runtime/transfer.c',
  '../runtime/work.c', '../runtime/worker.c',
  '../stats/log_file.c', '../stats/records.c', '../stats/start_record.c',
  'captures.c', 'contexts.c', 'copies.c', 'dlsym.S', 'entry.c', 'forwarded.c', 'launches.c',
  'lookup.c', 'memory.c', 'pointers.c')

exports = meson.current_source_dir() / 'exports.map'
library = shared_library(
  'vrampool', preload_sources,
  c_args: ['-include', meson.project_source_root() / 'src/driver/old_glibc.h'],
  include_directories: src_include,
  dependencies: cuda_headers,
  gnu_symbol_visibility: 'hidden',
  # Before glibc 2.34, the dl and pthread functions are in these two.
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete', '-Wl,-z,now',
              '-Wl,-Bsymbolic-functions', '-Wl,--push-state,--no-as-needed', '-l:libdl.so.2',
              '-l:libpthread.so.0', '-Wl,--pop-state'],
  link_depends: exports,
  install: true)
