target_sources += files(
  'buffer.c', 'delta.c', 'journal.c', 'json_file.c', 'message.c', 'reader.c',
  'saved_identity.c', 'server.c', 'state.c',
  'methods/access.c', 'methods/layers.c', 'methods/limits.c', 'methods/remote.c',
  'methods/reports.c', 'methods/subsystems.c', 'methods/table.c',
  'methods/ana.c', 'methods/lvol.c', 'methods/statistics.c',
  'config_file.c', 'missing.c', 'record.c',
  'methods/config.c', 'methods/exports.c', 'methods/spdk.c',
  'methods/vhost.c', 'methods/volumes.c')
