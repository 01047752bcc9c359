target_sources += files(
  'json.c', 'layer_limits.c', 'layer_methods.c',
  'methods.c', 'remote_images.c', 'remote_methods.c',
  'report_methods.c', 'rpc_message.c', 'rpc_socket.c', 'secrets.c', 'state.c',
  'subsystem_methods.c', 'subsystems.c', 'vhost.c', 'vhost_methods.c',
  'volume_methods.c', 'volumes.c')
