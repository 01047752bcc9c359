target_sources += files(
  'ublk_control.c', 'ublk_device.c', 'ublk_queue.c',
  'vhost/block.c', 'vhost/chain.c', 'vhost/journal.c', 'vhost/messages.c',
  'vhost/queue.c', 'vhost/ring.c', 'vhost/server.c', 'vhost/session.c')
