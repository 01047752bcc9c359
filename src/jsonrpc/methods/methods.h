/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The JSON-RPC methods. Names and parameters are SPDK's where it has them. */
#ifndef JSONRPC_METHODS_METHODS_H
#define JSONRPC_METHODS_METHODS_H

#include "control/control.h"
#include "base/params.h"
#include "volume/kind.h"

struct vhost_device;

struct call {
	struct control *control;
	struct json_object *params;
	struct json_object *result; /* NULL stands for true */
	struct error *error;
};

struct method {
	const char *name;
	int (*run)(struct call *call);
};

/* Each ends with an empty entry. */
extern const struct method volume_methods[], remote_methods[], layer_methods[],
	vhost_methods[], subsystem_methods[], ana_methods[], report_methods[];
extern const struct method statistics_methods[], lvol_methods[], spdk_methods[],
	config_methods[], export_methods[];

/* Runs one of the methods that a kind of volume lists. */
int run_volume_method(struct call *call, const struct volume_kind *kind,
		      const struct volume_method *method);

/*
 * Runs the method as one transaction. The caller owns the result. Fails with
 * -ENOSYS if there is no such method.
 */
int method_call(const char *name, struct call *call);

/* Runs an object with "method" and "params", and drops its result. */
int method_replay(struct control *control, struct json_object *call,
		  struct error *error);
/* Puts the method of such a call in front of its failure. */
void method_name_in(struct json_object *call, struct error *error);
/* Takes the parameters that only tune SPDK out of a call's. */
void spdk_drop_tuning(const char *method, struct json_object *params);

#define ADD_VOLUME_METHOD "nvmf_subsystem_add_volume"

/* Reads "nqn" and at most one other parameter. */
struct nvme_subsystem *read_subsystem(struct call *call, struct param other);
/* Reads a listen_address. */
int read_endpoint(struct call *call, struct json_object *details,
		  struct endpoint *endpoint);

/* Appends a call to the list, and returns its empty parameters. */
struct json_object *add_call(struct json_object *calls, const char *method);
/* Each appends the calls that would make its objects again. */
void record_volume(struct json_object *calls, const struct volume *volume);
void record_ana_states(struct json_object *calls,
		       const struct nvme_subsystem *subsystem,
		       const struct nvme_listener *listener);
void record_device(struct json_object *calls,
		   const struct vhost_device *device);

/* Each describes something in the parameters that would create it again. */
void describe_subsystem(struct json_object *params,
			const struct nvme_subsystem_config *config);
void describe_namespace(struct json_object *params,
			const struct nvme_namespace *ns);

/* Adds the state of each ANA group that has a namespace to a listener's report. */
void describe_ana_states(struct json_object *entry,
			 struct nvme_subsystem *subsystem,
			 const struct nvme_listener *listener);

#endif
