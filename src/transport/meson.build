target_sources += files(
  'ip.c', 'ip_listener.c', 'pacer.c', 'table.c',
  'bar/file.c', 'bar/port.c', 'bar/queue.c',
  'tcp/exchange.c', 'tcp/queue.c', 'tcp/splice.c', 'tcp/tls.c')
subdir('pci')

if libfabric.found()
  target_sources += files(
    'ofi/endpoint.c', 'ofi/exchange.c', 'ofi/listener.c', 'ofi/queue.c',
    'ofi/sharing.c')
endif

rdmacm = dependency('librdmacm', required: get_option('rdma'))
if rdmacm.found()
  target_needs += [rdmacm, dependency('libibverbs')]
  target_flags += '-DHAVE_RDMA'
  target_sources += files(
    'rdma/device.c', 'rdma/exchange.c',
    'rdma/listener.c', 'rdma/queue.c')
endif
