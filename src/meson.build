includes = include_directories('.', '../include')

# libslingstone runs inside users' jobs, so it needs no io_uring.
host_needs = [dependency('libisal'), dependency('uuid'), dependency('threads')]
host_sources = files(
  'base/address.c', 'base/error.c', 'base/files.c', 'base/hkdf.c',
  'base/parse.c', 'base/pool.c', 'base/stream.c', 'base/tls_offer.c',
  'proto/dhchap.c', 'proto/dhchap_controller.c', 'proto/dhchap_host.c',
  'proto/key.c', 'proto/psk.c',
  'proto/nvme.c', 'proto/pdu.c', 'proto/pdu_read.c', 'proto/pdu_write.c',
  'ring/window.c',
  'host/authenticate.c',
  'host/bar/claim.c', 'host/bar/connect.c', 'host/bar/exchange.c',
  'host/buffers.c', 'host/config.c', 'host/controller.c', 'host/data_map.c',
  'host/descriptor.c',
  'host/discover.c', 'host/find.c', 'host/io.c', 'host/ip.c', 'host/queue.c',
  'host/paths.c', 'host/reconnecting.c', 'host/watch.c',
  'host/session/connect.c', 'host/session/fence.c', 'host/session/fence_file.c',
  'host/session/fence_list.c', 'host/session/io.c', 'host/session/session.c',
  'host/session/team.c', 'host/session/team_leader.c',
  'host/session/unflushed.c', 'host/session/unflushed_check.c',
  'host/tcp/exchange.c', 'host/tcp/socket.c')
host_flags = []

openssl = dependency('openssl', version: '>= 3', method: 'pkg-config',
                     required: get_option('auth'))
if openssl.found()
  host_needs += openssl
  host_sources += files(
    'base/dh.c', 'base/digest.c', 'base/tls_handshake.c', 'base/tls_records.c')
else
  host_sources += files('base/openssl_absent.c')
endif

# Only its headers: it is loaded when it is first used.
libfabric = dependency('libfabric', version: '>= 1.17', required: get_option('ofi'))
if libfabric.found()
  host_needs += [libfabric.partial_dependency(compile_args: true),
                 meson.get_compiler('c').find_library('dl', required: false)]
  host_flags += '-DHAVE_LIBFABRIC'
  host_sources += files(
    'ring/fabric_data.c', 'ring/fabric_endpoint.c', 'ring/fabric_info.c',
    'ring/fabric_jam.c', 'ring/fabric_library.c', 'ring/fabric_options.c',
    'ring/fabric_peer.c', 'ring/fabric_retired.c', 'ring/fabric_shm.c',
    'ring/link.c', 'ring/link_greeting.c', 'ring/link_parting.c',
    'host/ofi/connect.c', 'host/ofi/exchange.c')
endif

host_part = static_library('host', host_sources,
  include_directories: includes,
  c_args: host_flags,
  dependencies: host_needs,
  gnu_symbol_visibility: 'hidden')

target_needs = host_needs + [
  dependency('liburing', version: '>= 2.2'), dependency('json-c', version: '>= 0.14'),
  dependency('threads')]
target_flags = host_flags
target_sources = files(
  'base/acceptor.c', 'base/guard.c', 'base/guest.c',
  'base/escape.c', 'base/json.c',
  'base/local_peer.c', 'base/log.c', 'base/log_writer.c', 'base/loop.c',
  'base/lookup.c', 'base/params.c', 'base/relay.c',
  'base/scrub.c', 'base/secret.c', 'base/tcp_socket.c', 'base/unix_listener.c',
  'base/unix_message.c', 'base/unix_socket.c', 'base/worker.c',
  'accel/accel.c', 'accel/iaa.c', 'accel/iaa_find.c', 'accel/iaa_queue.c',
  'accel/iaa_selftest.c', 'accel/isal.c',
  'nvme/authenticate.c', 'nvme/generated_keys.c', 'nvme/keys.c', 'nvme/masking.c',
  'nvme/access.c', 'nvme/admin.c', 'nvme/buffer.c', 'nvme/connect.c',
  'nvme/controller.c', 'nvme/discovery.c', 'nvme/event.c', 'nvme/features.c',
  'nvme/fence.c', 'nvme/group.c', 'nvme/identify.c', 'nvme/io.c',
  'nvme/listener.c', 'nvme/log_page.c', 'nvme/namespace.c', 'nvme/write_order.c',
  'nvme/ana.c', 'nvme/bars.c', 'nvme/compare.c', 'nvme/copy.c', 'nvme/data_map.c',
  'nvme/fused.c', 'nvme/linger.c',
  'nvme/reservation/commands.c', 'nvme/reservation/file.c',
  'nvme/reservation/notices.c', 'nvme/reservation/rules.c',
  'nvme/reservation/setup.c', 'nvme/scratch.c',
  'nvme/property.c', 'nvme/queue.c', 'nvme/request.c', 'nvme/room.c',
  'nvme/status.c', 'nvme/strangers.c', 'nvme/subsystem.c', 'nvme/target.c')

subdir('volume')
subdir('transport')
subdir('frontend')
subdir('control')
subdir('jsonrpc')
subdir('grpc')
subdir('agent')
subdir('node')

if libcrypto.found() or have_agent
  target_sources += files('base/secret_openssl.c')
endif

accel_config = dependency('libaccel-config', required: get_option('iaa'))
if accel_config.found()
  target_needs += accel_config
  target_flags += '-DHAVE_ACCEL_CONFIG'
endif

target_part = static_library('target', target_sources,
  include_directories: includes,
  c_args: target_flags,
  dependencies: target_needs)

everything = declare_dependency(
  include_directories: includes,
  link_with: [target_part, host_part],
  dependencies: target_needs)

cli_sources = files(
  'cli/accel.c', 'cli/agent_options.c', 'cli/attach.c', 'cli/attachment.c',
  'cli/attachment_list.c',
  'cli/copy.c', 'cli/detach.c', 'cli/histogram.c', 'cli/main.c', 'cli/offer.c', 'cli/perf.c', 'cli/perf_job.c',
  'cli/progress.c', 'cli/readiness.c', 'cli/rpc.c', 'cli/serve.c', 'cli/volume.c',
  'cli/allowed_host.c', 'cli/draft.c', 'cli/image_format.c',
  'cli/exports.c', 'cli/rpc_client.c', 'cli/target_metrics.c', 'cli/top.c',
  'cli/copy/chunks.c', 'cli/copy/file_reader.c', 'cli/copy/file_writer.c',
  'cli/copy/namespace_reader.c', 'cli/copy/namespace_writer.c',
  'cli/pool_file.c', 'cli/pool_target.c',
  'cli/doctor.c', 'cli/metrics.c', 'cli/nfs.c', 'cli/node_options.c', 'cli/qualify.c')
