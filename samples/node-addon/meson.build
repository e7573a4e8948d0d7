wanted = get_option('node_addon').require(not is_disabler(query_sqlite),
  error_message: 'The Node.js addon needs the option samples')

# Compiling needs only the headers. Those of the node on the PATH come before the system's.
node = find_program('node', required: wanted.disabled() ? wanted : false)
header_folders = ['/usr/include/node']
if node.found()
  beside_node = run_command(node, '-p', 'path.resolve(process.execPath, "../../include/node")', check: true)
  own_folder = beside_node.stdout().strip()
  header_folders = (own_folder in header_folders ? [] : [own_folder]) + header_folders
endif
node_headers = disabler()
foreach folder : wanted.disabled() ? [] : header_folders
  if import('fs').is_file(folder / 'node_api.h')
    node_headers = declare_dependency(compile_args: ['-isystem' + folder, '-DNAPI_VERSION=8'])
    break
  endif
endforeach
if is_disabler(node_headers) and wanted.enabled()
  error('The Node.js addon needs node_api.h, which is not in ' + ' or '.join(header_folders) +
    '. Run scripts/install-packages node, or set -Dnode_addon=disabled.')
endif

# It links weft-core, since a plugin comes too late to replace libc's calls. Node.js unloads an addon
# with the worker that loaded it, but SQLite keeps pointers to this one's allocator.
node_addon = shared_module('binding', 'binding.cpp', 'event_loop.cpp', 'js_values.cpp', 'tenants.cpp',
  name_prefix: '',
  name_suffix: 'node',
  dependencies: [query_sqlite, node_headers],
  link_args: '-Wl,-z,nodelete',
  link_depends: import('fs').copyfile('sqlite-tenants.js'),
  gnu_symbol_visibility: 'inlineshidden',
  override_options: heavy)
