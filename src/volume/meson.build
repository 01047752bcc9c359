target_sources += files(
  'packed/base.c', 'packed/dispatch.c', 'packed/fetch.c',
  'packed/format.c', 'packed/inspect.c', 'packed/journal.c',
  'packed/keeper.c', 'packed/map.c', 'packed/map_store.c',
  'packed/open.c', 'packed/recover.c', 'packed/space.c',
  'packed/store.c', 'packed/superblock.c',
  'file.c', 'file_io.c', 'file_sync.c',
  'gate.c', 'limiter.c', 'mem.c', 'null.c',
  'spec.c', 'volume.c')
