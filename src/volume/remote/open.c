// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "base/log.h"
#include "base/secret.h"
#include "volume/loss.h"
#include "volume/notes.h"
#include "volume/remote/internal.h"

bool remote_is_connected(struct volume *volume)
{
	return to_network(volume)->connected;
}

unsigned int remote_current_path(struct volume *volume)
{
	return to_remote(volume)->current_path %
	       host_path_count(&remote_config(&volume->config)->path);
}

void remote_apply_paths(struct volume *volume)
{
	struct remote *remote = to_remote(volume);

	pthread_mutex_lock(&remote->network.lock);
	remote->new_paths = remote_config(&volume->config)->path;
	remote->has_new_paths = true;
	pthread_mutex_unlock(&remote->network.lock);
	network_wake(&remote->network);
}

int remote_lift_fence(struct volume *volume, struct error *error)
{
	if (volume->config.kind != &remote_kind ||
	    !session_lift_fence(to_remote(volume)->session))
		return fail(error, EINVAL,
			    "the volume %s is not waiting for earlier writes",
			    volume->config.name);
	log_line("the volume %s is told not to wait for earlier writes",
		 volume->config.name);
	return 0;
}

static int remote_grow(struct volume *volume, uint64_t size,
		       struct error *error)
{
	if (size <= to_network(volume)->measured)
		return 0;
	return fail(
		error, EINVAL,
		"enlarge the namespace on its own target, and this follows");
}

static void remote_free(struct remote *remote)
{
	session_close(remote->session);
	network_destroy(&remote->network);
	free(remote);
}

static int remote_close(struct volume *volume, struct error *error)
{
	struct remote *remote = to_remote(volume);
	int result = network_stop(&remote->network, error);

	loss_settle(&remote->loss, remote->notes_key, volume,
		    remote_means_loss(result) || remote->fails_flushes);
	remote_free(remote);
	return result;
}

static void remote_forget_loss(struct volume *volume)
{
	loss_forget(to_remote(volume)->notes_key);
}

static const struct volume_ops remote_ops = {
	.submit = network_submit,
	.grow = remote_grow,
	.measure = network_measure,
	.drain = network_drain,
	.peek = remote_peek,
	.forget_loss = remote_forget_loss,
	.close = remote_close,
};

struct volume *remote_open(struct volume_config *config, struct error *error)
{
	const struct host_keys *keys = &remote_config(config)->path.keys;
	struct remote *remote;

	if (!is_zero((const char *)keys, sizeof(*keys)))
		secret_forbid_dumps();
	if (!(volume_is_known(config) &&
	      *remote_config(config)->path.subsystem_nqn) &&
	    remote_find(config, REMOTE_FIND_MS, NULL, error))
		return NULL;
	remote = calloc(1, sizeof(*remote));
	if (!remote) {
		fail_memory(error);
		return NULL;
	}
	if (network_init(&remote->network, config, error)) {
		free(remote);
		return NULL;
	}
	remote->network.volume.ops = &remote_ops;
	uuid_copy(remote->network.volume.uuid, config->identity);
	memcpy(remote->name, config->name, sizeof(remote->name));
	notes_key(volume_storage_id(config),
		  &remote_config(config)->path.address, remote->notes_key);
	if (!config->read_only && loss_recall(remote->notes_key, NULL)) {
		remote->network.volume.inherited_loss = true;
		loss_log(config->name);
	}
	if (!remote_create_session(remote, config, error) &&
	    !thread_start(&remote->network.thread, remote_run, remote, error))
		return &remote->network.volume;
	remote_free(remote);
	return NULL;
}
