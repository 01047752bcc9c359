// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Whether a namespace has reservations, and where it keeps them.
 *
 * Reservations, write protection and the atomicity of Compare and Write are
 * enforced by this process alone. A host that reached the same blocks through
 * another target would go round them. So a namespace has them only if it is
 * exclusive, which means that no other target can be serving it.
 */
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/files.h"
#include "nvme/internal.h"
#include "nvme/reservation/state.h"
#include "volume/file/file.h"
#include "volume/notes.h"

#define ZFS_MAGIC 0x2fc12fc1

static bool is_on_local_file_system(int fd)
{
	static const uint32_t local[] = {
		EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
		F2FS_SUPER_MAGIC,      ZFS_MAGIC,	TMPFS_MAGIC,
		OVERLAYFS_SUPER_MAGIC,
	};
	struct statfs system;
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    fstatfs(fd, &system))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(local); i++) {
		if ((uint32_t)system.f_type == local[i])
			return true;
	}
	return false;
}

/*
 * A file's lock keeps out the other targets of this machine, unless it is only
 * read. Nothing shows whether another machine can reach a block device.
 */
static bool is_exclusive(struct volume *volume)
{
	while (volume->config.base)
		volume = volume->config.base;
	if (!volume->has_other_paths)
		return true;
	return volume->config.kind == &file_kind && !volume->config.read_only &&
	       is_on_local_file_system(file_descriptor(volume));
}

/* A file is saved by way of its name with ".new" after it, so that name is taken too. */
static void find_stem(const char *path, char stem[PATH_MAX])
{
	char *suffix;

	snprintf(stem, PATH_MAX, "%s", strrchr(path, '/') + 1);
	suffix = strrchr(stem, '.');
	if (suffix && !strcmp(suffix, DRAFT_SUFFIX))
		*suffix = 0;
}

uint32_t nvme_hash_of_ptpl_file(const char *path)
{
	char stem[PATH_MAX];

	find_stem(path, stem);
	return lookup_text(stem);
}

static int stat_folder_of(const char *path, struct stat *status)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	return stat(dirname(copy), status);
}

/* Both paths are absolute, and the files need not exist yet. */
static bool files_collide(const char *one, const char *other)
{
	char stems[2][PATH_MAX];
	struct stat folders[2];

	find_stem(one, stems[0]);
	find_stem(other, stems[1]);
	return !strcmp(stems[0], stems[1]) &&
	       !stat_folder_of(one, &folders[0]) &&
	       !stat_folder_of(other, &folders[1]) &&
	       folders[0].st_dev == folders[1].st_dev &&
	       folders[0].st_ino == folders[1].st_ino;
}

static int check_file_unused(struct nvme_target *target, const char *path,
			     struct error *error)
{
	struct nvme_namespace *other;

	LOOKUP_FOREACH(other, &target->namespaces,
		       nvme_hash_of_ptpl_file(path)) {
		if (*other->config.ptpl_file &&
		    files_collide(other->config.ptpl_file, path))
			return fail(
				error, EEXIST,
				"namespace %u of %s has that ptpl_file already",
				other->config.id, other->subsystem->config.nqn);
	}
	return 0;
}

/* Memory needs no file, since its data does not outlast the target either. */
static int choose_file(struct nvme_namespace *ns, struct error *error)
{
	char *given = ns->config.ptpl_file, uuid[UUID_STR_LEN], *path;
	int length;

	if (ns->volume->starts_empty || (!*given && !notes_state_directory()))
		return 0;
	uuid_unparse_lower(ns->config.uuid, uuid);
	length = *given ? asprintf(&path, "%s", given) :
			  asprintf(&path, "%s/reservations-%s.json",
				   notes_state_directory(), uuid);
	if (length < 0)
		return fail_memory(error);
	ns->reservation_file = path;
	return 0;
}

/* A memory volume can outlast its namespace, so it keeps what hosts asked to persist. */
void nvme_reservations_keep(struct nvme_namespace *ns)
{
	struct volume *volume = ns->volume;

	if (!volume->starts_empty || !ns->reservations ||
	    !reservations_need_file(ns->reservations))
		return;
	free(volume->kept.reservations);
	volume->kept.reservations = ns->reservations;
	uuid_copy(volume->kept.uuid, ns->config.uuid);
	ns->reservations = NULL;
}

static struct nvme_reservations *take_kept(const struct nvme_namespace *ns)
{
	struct volume *volume = ns->volume;
	struct nvme_reservations *kept = volume->kept.reservations;

	if (!kept || uuid_compare(volume->kept.uuid, ns->config.uuid))
		return reservations_allocate(0);
	volume->kept.reservations = NULL;
	return kept;
}

/* Hosts that were fenced off must not get the disk back by a change of options. */
static int forgo(struct nvme_namespace *ns, struct error *error)
{
	bool has_saved = reservations_need_file(ns->reservations) &&
			 !volume_is_read_only(ns->volume);

	if (*ns->config.ptpl_file || has_saved)
		return fail(
			error, EINVAL,
			"another target could serve %s and go round the reservations in %s; if none does, give --exclusive, or exclusive to nvmf_create_subsystem",
			volume_label(&ns->volume->config),
			ns->reservation_file);
	nvme_reservations_close(ns);
	return 0;
}

int nvme_reservations_open(struct nvme_subsystem *subsystem,
			   struct nvme_namespace *ns, struct error *error)
{
	char *given = ns->config.ptpl_file;

	if (*given &&
	    (make_absolute(given, sizeof(ns->config.ptpl_file), error) ||
	     check_file_unused(subsystem->target, given, error)))
		return error->code;
	if (choose_file(ns, error))
		return error->code;
	ns->reservations = ns->reservation_file ?
				   reservations_load(ns->reservation_file,
						     ns->config.uuid, error) :
				   take_kept(ns);
	if (!ns->reservations)
		return ns->reservation_file ? error->code : fail_memory(error);
	ns->exclusive = subsystem->config.exclusive || is_exclusive(ns->volume);
	return ns->exclusive ? 0 : forgo(ns, error);
}

void nvme_reservations_close(struct nvme_namespace *ns)
{
	free(ns->reservations);
	free(ns->reservation_file);
	ns->reservations = NULL;
	ns->reservation_file = NULL;
}

/*
 * A namespace says for itself whether it has reservations. The other two are
 * promised by the controller for all namespaces, so all must have them.
 */
void nvme_describe_guarantees(struct nvme_subsystem *subsystem,
			      struct nvme_controller_data *data)
{
	unsigned int count = 0, exclusive = 0, lasting = 0;

	nvme_for_each_namespace(ns, subsystem) {
		count++;
		exclusive += ns->exclusive;
		lasting += nvme_reservations_can_persist(ns);
	}
	if (!count && !subsystem->config.exclusive)
		return;
	if (exclusive || !count)
		data->oncs |= NVME_ONCS_RESERVATIONS;
	if (exclusive == count)
		data->fuses = NVME_FUSES_COMPARE_AND_WRITE;
	if (lasting == count && (count || notes_state_directory()))
		data->nwpc = NVME_NWPC_WRITE_PROTECT;
}

void nvme_describe_reservations(struct nvme_target *target,
				const struct nvme_namespace *ns,
				struct nvme_namespace_data *data)
{
	if (!ns->exclusive)
		return;
	data->rescap = NVME_RESCAP_ALL_TYPES | NVME_RESCAP_MODERN_IGNORE_KEY;
	if (nvme_reservations_can_persist(ns))
		data->rescap |= NVME_RESCAP_PERSISTENCE;
	nvme_lock(target);
	if (ns->reservations->write_protected)
		data->nsattr |= NVME_NSATTR_READ_ONLY;
	nvme_unlock(target);
}
