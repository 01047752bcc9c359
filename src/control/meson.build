target_sources += files('ana.c', 'access.c', 'key_files.c')
target_sources += files('history.c', 'pools.c', 'postponed.c', 'rehearsal.c', 'stack.c',
  'paths.c', 'subsystems.c', 'transaction.c', 'vhost.c', 'volume_list.c', 'volumes.c')
