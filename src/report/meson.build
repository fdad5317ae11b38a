report_sources = []
foreach folder, names : {
  'text': ['chart', 'errors', 'holders', 'other_file', 'page', 'stack', 'tensors', 'text'],
  'json': ['json', 'printer', 'segment_map'],
  'html': ['html'],
  'export': ['csv', 'frame_parts', 'perfetto', 'pickler', 'prometheus', 'snapshot', 'xla',
             'xla_frames'],
  'commands': ['growth', 'plan_json', 'plan_text', 'replay'],
}
  foreach name : names
    report_sources += files(folder / name + '.c')
  endforeach
endforeach

page_parts = files('html/style.css', 'html/vendor/dygraph.min.js')
foreach name : ['device', 'dom', 'error', 'flame', 'format', 'holders', 'job', 'main', 'memory',
                'model', 'plot', 'segments', 'table', 'timeline']
  page_parts += files('html' / name + '.js')
endforeach
report_sources += custom_target(
  input: 'html/page.html', output: 'html_page.c', depend_files: page_parts,
  command: [find_program('python3'), files('html/bundle.py'), '@INPUT@', '@OUTPUT@'])

# The command has one thread, so the thread sanitizer would only slow it down.
one_thread = get_option('b_sanitize') == 'thread' ? ['-fno-sanitize=thread'] : []
report = declare_dependency(
  link_with: static_library('vpreport', analyze_sources, report_sources,
                            dependencies: command_dependencies, c_args: no_wide_loads + one_thread),
  dependencies: command_dependencies)
