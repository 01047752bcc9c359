target_sources += files('ublk_control.c', 'ublk_queue.c', 'ublk_source.c')
