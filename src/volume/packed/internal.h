/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Poll groups do the I/O, in slices of at most one group of chunks, and append to
 * the journal. The pool's committer is a thread that commits, writes the maps,
 * and hands free space back to the base. Its compactor is a thread that rewrites
 * patched chunks. One lock covers what they share, and it is never held across I/O
 * or compression.
 *
 * A slice belongs to its I/O's loop, except while it waits in a list. Whoever takes
 * it off that list gives it back with slice_resume().
 *
 * A block of the base belongs to the slice that took it until the slice's record is
 * in the journal, and then to the maps. Once later records have removed it from all
 * of them, it is superseded, and it becomes free only after a commit has made those
 * records stable. The old copy of a map node likewise stays taken until the next
 * checkpoint.
 */
#ifndef VOLUME_PACKED_INTERNAL_H
#define VOLUME_PACKED_INTERNAL_H

#include <pthread.h>

#include "accel/accel.h"
#include "volume/packed/lease.h"
#include "volume/packed/map.h"
#include "volume/packed/packed.h"

#define SLICES 64
/* The chunks that one slice reads or writes at most. */
#define GROUP 4
/* The blocks that one stored body can touch. */
#define CHUNK_SPAN (CHUNK + BLOCK)
#define SLICE_CHANGES (GROUP * (1 + MAX_FRAGMENTS))
#define ALL_BLOCKS 0xffff
#define SCRATCH_BLOCKS 64

static_assert(MAP_FANOUT % GROUP == 0, "a group lies in one leaf");

struct member {
	struct stored_member stored; /* but for its root */
	struct node *root;
	/* Writes in a row that did not compress. The lock does not cover it. */
	atomic_uint incompressible;
	/* These three are for lost_writes.c. */
	uint64_t written_until; /* the record after its hosts' latest */
	atomic_bool lost_writes, loss_reported;
};

/* Work that no host asked for. It is an I/O on packed->chores, and its data. */
struct chore {
	enum {
		CHORE_CHANGE_MEMBERS,
		CHORE_COMPACT,
		/* This fails with -EBADMSG if it meets damage. */
		CHORE_VERIFY,
	} kind;
	struct change change; /* its member and chunk, for the other kinds */
	struct stored_member member;
	/* If set, this is verified in place of what the map has. */
	const struct layout *layout;
};

#define ITEM_BODY (-1)

/* A body or a patch that a slice writes. With a length of 0, it is zeroes. */
struct item {
	uint32_t chunk;
	int slot; /* or ITEM_BODY */
	const char *bytes;
	uint32_t length, checksum;
	uint32_t position; /* in the slice's outgoing blocks */
	bool has_header;
};

/* One chunk of a slice. */
struct piece {
	struct slice *slice;
	uint32_t chunk;
	uint32_t from, to; /* the part of it that the I/O covers */
	struct layout layout; /* as it was */
	uint16_t wanted; /* the blocks of that which are needed */
	bool patches; /* it is written as patches, and not as a new body */
	char *plain; /* all of it */
	char *stored;
	const char *body; /* as it was read */
	bool ends_volume;
	struct item *item; /* its new body */
	struct accel_job job;
};

struct transfer {
	struct volume_io io;
	struct slice *slice;
};

struct slice_memory {
	char stored[GROUP][CHUNK_SPAN];
	char outgoing[GROUP * CHUNK]; /* and before that, the patches as read */
	char edges[2][CHUNK]; /* for chunks that the I/O covers in part */
	struct transfer transfers[GROUP * SLOTS];
} __attribute__((aligned(BLOCK)));

struct slice {
	struct packed *packed;
	struct slice_memory *memory;
	struct volume_io *io;
	const struct chore *chore; /* or NULL */
	struct member *member;
	uint64_t offset, length;
	uint32_t first_chunk, end_chunk;
	unsigned int blockers; /* earlier slices on the same chunks */
	bool placed; /* it holds new blocks, and is about to free old ones */
	bool expects_room; /* it was refused some, while more was on its way */
	uint64_t promised; /* blocks by which it may enlarge the maps */
	TAILQ_ENTRY(slice) link;

	/* The lock does not cover the rest, which is for the slice's owner. */
	struct task task;
	void (*step)(struct slice *slice);
	unsigned int pending, attempts, transfer_count;
	int result;
	bool avoids_reading; /* since a chunk that it changes is damaged */
	struct piece pieces[GROUP];
	unsigned int piece_count;
	/* Only the chunks at its two ends can be patched. */
	struct item items[GROUP + 2 * CHUNK_BLOCKS];
	unsigned int item_count;
	uint64_t most_blocks; /* that compacting its chunk is worth */
	char *outgoing;
	uint32_t outgoing_blocks;
	struct run taken[GROUP * CHUNK_BLOCKS];
	unsigned int taken_count;
	struct slice *next_in_batch;
	struct change changes[SLICE_CHANGES];
	unsigned int change_count;
	bool only_frees;
	STAILQ_ENTRY(slice) wait_link;
};

STAILQ_HEAD(slice_list, slice);
STAILQ_HEAD(io_list, volume_io);

struct bytes {
	char *data;
	size_t length, room;
};

struct journal {
	uint64_t next; /* the sequence number to write */
	uint32_t link;
	struct slice_list waiting, writing;
	struct record *record;
	struct bytes
		changes; /* of all records from the superblock's first on */
	struct task task;
	struct volume_io io;
};

struct packed {
	/* The main volume. If there is none, this stands for the pool. */
	struct volume volume;
	struct volume chores;
	struct volume *base;
	struct lease lease;
	/* Until this is set, only open_later.c's thread may look at the rest. */
	atomic_bool loaded;
	struct volume_config saved; /* what that thread is to find, or zeroes */
	bool writable;
	unsigned int bad_copies; /* of what is stored twice */
	struct packed_memory *memory;
	LIST_HEAD(, lvol) lvols; /* the open members, under the lock */
	struct scrub *scrub; /* the control thread's, or NULL */

	/* These are the committer's while it runs, and else the control thread's. */
	struct loop *loop;
	char *scratch; /* SCRATCH_BLOCKS */
	pthread_t committer;
	bool has_committer;
	int outage; /* how a read failed because the base was away */
	unsigned int older_copy;
	uint64_t trim_from;

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t wake;
	struct superblock super; /* as both copies have it */
	int failed; /* once set, nothing more is written */
	bool closing, reclaiming, untrimmed;
	bool checkpointing; /* so every root may be shared for now */
	/* For lack of room in the base, the last attempt failed: */
	bool maps_do_not_fit; /* to store the maps */
	bool checkpoint_stuck; /* to empty the journal, in either way */
	bool lost_list_copy; /* of the catalog or the backlog */
	bool rewrites_map; /* at the next checkpoint, all of it */
	struct member *members[MAX_MEMBERS];
	unsigned int member_count;
	uint64_t
		writable_blocks; /* of map nodes, summed over writable members */
	struct map map;
	struct space space;
	struct run_list catalog, backlog; /* the blocks of those lists */
	uint64_t promised; /* the sum over the slices */
	uint64_t uncommitted_bytes;
	uint64_t
		extend_at; /* the base is extended when space.end gets here, unless 0 */
	struct journal journal;
	struct io_list undivided, waiting_chores, flushing;
	struct slice_list gathering; /* small writes, until the next round */
	struct slice_list starved; /* of space */
	struct slice_list
		roomless; /* in a journal that no checkpoint has emptied */
	struct {
		pthread_t thread;
		pthread_cond_t wake;
		bool running, stopping;
		bool has_work; /* there are patches that it has not looked at */
		bool busy;
		uint64_t host_operations;
		struct slice_list awaited_by; /* for the space that it frees */
	} compactor;
	TAILQ_HEAD(, slice) idle, active;
	/* The last is for chores, so that hosts' waiting I/O cannot hold them up. */
	struct slice slices[SLICES + 1];
};

/* An open member other than the main volume. */
struct lvol {
	struct volume volume;
	struct packed *packed;
	struct member *_Atomic member; /* NULL until the pool has been loaded */
	uint64_t saved_size; /* if it was opened before that */
	LIST_ENTRY(lvol) link;
};

static inline struct packed *to_packed(struct volume *volume)
{
	return container_of(volume, struct packed, volume);
}

static inline struct lvol *to_lvol(struct volume *volume)
{
	return container_of(volume, struct lvol, volume);
}

static inline uint64_t first_data_block(const struct packed *packed)
{
	return JOURNAL_START + packed->super.journal_blocks;
}

/*
 * Under a damaged node, blocks that look free may be in use. Such a pool is writable
 * only to delete members, and then writes nothing but records and superblocks.
 */
static inline bool free_space_is_known(const struct packed *packed)
{
	return !packed->map.bad_nodes;
}

static inline bool member_is_snapshot(const struct member *member)
{
	return member->stored.flags & MEMBER_IS_SNAPSHOT;
}

#define for_each_member(each, packed)                            \
	for (struct member *each = next_member(packed, 0); each; \
	     each = next_member(packed, each->stored.number + 1))

#define for_each_piece(piece, slice)                \
	for (struct piece *piece = (slice)->pieces; \
	     piece < (slice)->pieces + (slice)->piece_count; piece++)

#define for_each_item(item, slice)                           \
	for (typeof(&*(slice)->items) item = (slice)->items; \
	     item < (slice)->items + (slice)->item_count; item++)

/* @blocks has a bit for each block of a chunk. */
#define for_each_block(block, blocks)             \
	for (unsigned int block, left = (blocks); \
	     left && (block = __builtin_ctz(left), true); left &= left - 1)

static inline bool slice_compacts(const struct slice *slice)
{
	return slice->chore && slice->chore->kind == CHORE_COMPACT;
}

static inline bool piece_is_partial(const struct piece *piece)
{
	return piece->to - piece->from < CHUNK;
}

/* The bits of the blocks that hold a chunk's bytes from @from up to @to. */
static inline uint16_t blocks_between(uint32_t from, uint32_t to)
{
	return (1u << howmany(to, BLOCK)) - (1u << from / BLOCK);
}

/* Returns the place in the I/O's buffer that corresponds to piece->from. */
static inline char *share_of(const struct piece *piece)
{
	const struct volume_io *io = piece->slice->io;

	return io->data + (piece->chunk * CHUNK + piece->from - io->offset);
}

/* Functions that end in _locked need the lock once the pool is open. */

/* base.c */
/* This blocks, so it is only for the committer and the control thread. */
int base_run(struct packed *packed, enum volume_action action, uint64_t offset,
	     uint64_t length, void *data);
uint64_t base_blocks(const struct volume *base);
/* Returns whether the extent lies in the data area as that was on opening. */
bool extent_is_plausible(const struct packed *packed, struct extent extent);
/* Starts a read or write of whole blocks, which ends with slice_settle(). */
void slice_transfer(struct slice *slice, enum volume_action action,
		    struct run blocks, char *data);

/* catalog.c */
/* The first member that has this number or a higher one, or NULL. */
struct member *next_member(const struct packed *packed, unsigned int number);
struct member *member_add(struct packed *packed,
			  const struct stored_member *stored);
/* Adds its nodes to packed->writable_blocks, or with -1 takes them off. */
void member_account(struct packed *packed, const struct member *member,
		    int sign);
void members_destroy(struct packed *packed);
bool member_is_sane(const struct stored_member *stored);
/* Whether @count changes can be applied to the pool as it is. */
bool changes_are_valid(const struct packed *packed,
		       const struct change *changes, size_t count);
/* A lack of memory shows in map.out_of_memory. */
void changes_apply_locked(struct packed *packed, const struct change *changes,
			  size_t count);

/* metadata.c: nodes and lists on the base, for the committer or for loading. */
bool bytes_append(struct bytes *bytes, const void *data, size_t length);
void bytes_clear(struct bytes *bytes);
/*
 * Leaves the block at packed->scratch, and marks its place as taken. Returns the
 * number of good copies, and sets *@repair if there is also a bad one.
 */
unsigned int metadata_read(struct packed *packed, struct extent extent,
			   bool *repair);
/* Fails with -EBADMSG or -ENOMEM. */
int list_load(struct packed *packed, struct extent last, struct bytes *bytes,
	      struct run_list *blocks);

/* The same for a list that is stored twice. Either copy is enough. */
int list_load_either(struct packed *packed,
		     const struct extent last[LIST_COPIES], struct bytes *bytes,
		     struct run_list *blocks);

/* Gathers blocks in packed->scratch, so that adjacent ones take one write. */
struct metadata_writer {
	struct packed *packed;
	struct run staged;
	struct run_list taken;
	int result; /* once set, nothing more is written */
};

/* These three take the lock as they need it. */
struct extent metadata_write(struct metadata_writer *writer, const void *block,
			     unsigned int copies);
/* Appends to the list that ends in @last, and returns its new last block. */
struct extent list_write(struct metadata_writer *writer, struct extent last,
			 const void *data, size_t length,
			 struct run_list *blocks);
/* If anything has failed, this frees all that the writer took. */
int metadata_finish(struct metadata_writer *writer);

/* map_load.c */
int map_load(struct packed *packed, struct error *error);
/* Once the journal has been replayed, finds which blocks hold data. */
int map_count_references(struct packed *packed, struct error *error);

/*
 * checkpoint.c. Both drop the lock while they write. They set @next's fields, and
 * add to @freed the blocks that it no longer needs.
 */
int checkpoint_locked(struct packed *packed, struct superblock *next,
		      struct run_list *freed);
int backlog_extend_locked(struct packed *packed, struct superblock *next);
bool backlog_fits_locked(const struct packed *packed);
bool backlog_is_cheaper_locked(const struct packed *packed);

/* room.c */
/* What hosts can still write, once all that is waiting to be freed has been. */
uint64_t room_free_blocks_locked(const struct packed *packed);
bool room_is_short_locked(const struct packed *packed);
/* Whether @blocks more can be taken, with the reserve for the maps left over. */
bool room_allows_locked(const struct packed *packed, uint64_t blocks);
/* How many more blocks a checkpoint would free than it takes. */
int64_t room_from_checkpoint_locked(const struct packed *packed);
/* Makes sure of room for @data_blocks, and for the nodes that the slice adds. */
bool room_promise_locked(struct slice *slice, uint64_t data_blocks);
void room_give_back_locked(struct slice *slice);
/*
 * For a slice that has found no room. Returns true if it now waits for some, and
 * will go on at @retry.
 */
bool room_await(struct slice *slice, bool base_is_full,
		void (*retry)(struct slice *slice));

/* journal.c: ends with slice_resume(), after updating the maps. */
void journal_append(struct slice *slice);
void journal_continue_locked(struct packed *packed);
uint64_t journal_offset(const struct packed *packed, uint64_t sequence);
/* Applies the next record, whose changes these are. */
void journal_advance_locked(struct packed *packed, const struct change *changes,
			    size_t count);

/* lost_writes.c. The first two are for opening, before and after its commit. */
void losses_take_from_base(struct packed *packed);
void losses_recall(struct packed *packed);
/* After the last commit. Returns whether the pool was opened with a loss. */
bool losses_record(struct packed *packed);
void member_forget_loss(struct member *member);

/* recover.c */
int journal_replay(struct packed *packed, struct error *error);

/* superblock.c */
int packed_check_size(uint64_t size, struct error *error);
int superblock_load(struct packed *packed, struct error *error);
int superblock_store(struct packed *packed, const struct superblock *super,
		     unsigned int copy);

/* commit.c */
int committer_start(struct packed *packed, struct error *error);
void *committer_run(void *packed);
void committer_stop(struct packed *packed);
bool committer_has_work_locked(const struct packed *packed);
void committer_wake_locked(struct packed *packed);
/* Answers whoever waits for the committer. */
void committer_work(struct packed *packed);

enum commit_kind {
	COMMIT_ONLY,
	COMMIT_EMPTYING_JOURNAL, /* by the backlog or by a checkpoint */
	COMMIT_CHECKPOINT,
};

/* Returns 0, or why the pool has failed. */
int packed_commit(struct packed *packed, enum commit_kind kind);
void packed_trim(struct packed *packed, unsigned int most);
void packed_fail_locked(struct packed *packed, int result);

/* compact.c */
void compactor_start(struct packed *packed);
void compactor_stop(struct packed *packed);
void compactor_note_work_locked(struct packed *packed);
/* The blocks that rewriting this chunk would free, or 0 if that cannot pay. */
uint64_t compaction_frees_locked(const struct packed *packed,
				 const struct member *member, uint32_t chunk);

/* dispatch.c */
void packed_submit(struct packed *packed, struct volume_io *io);
uint64_t packed_next_data(struct packed *packed, struct volume *volume,
			  uint64_t offset);
/* The member that a host's I/O is for. It is NULL for a chore. */
struct member *member_of(struct packed *packed, struct volume *volume);
void chore_submit(struct volume_io *io);
/*
 * Blocks, and runs @loop meanwhile. A chore on a chunk that a host is using fails
 * with -EBUSY. A change to the members is durable when this returns.
 */
int chore_run(struct packed *packed, struct loop *loop,
	      const struct chore *chore);
struct volume_io chore_io(const struct chore *chore);
/* From any thread: slice->step runs on the slice's loop. */
void slice_resume(struct slice *slice, int result);
void slices_resume(struct slice_list *list, int result);
void slice_finish(struct slice *slice);
/* Begins a set of operations, which one more slice_settle() must end. */
void slice_expect(struct slice *slice, void (*step)(struct slice *slice));
/* Counts one of the slice's operations as over. The last goes on to its step. */
void slice_settle(struct slice *slice, int result);

/* plan.c, fetch.c, compress.c and store.c are the stages of a slice. */
void slice_begin(struct slice *slice);
void slice_fetch(struct slice *slice);
void slice_compress(struct slice *slice);
void slice_store(struct slice *slice);
/* Goes on once the slice's blocks have been written, or that has failed. */
void slice_written(struct slice *slice);
/* gather.c: writes the slice's one short run, and ends with slice_written(). */
void gather_locked(struct slice *slice);
/* clear.c: a slice that zeroes whole chunks, or changes the members. */
void slice_clear(struct slice *slice);
void slice_change_members(struct slice *slice);

/* members.c */
struct member *member_find(struct packed *packed, const uuid_t uuid);
int packed_check_loaded(const struct packed *packed, struct error *error);
int member_grow(struct packed *packed, struct member *member, uint64_t size,
		struct error *error);
void member_get_usage(struct packed *packed, const struct member *member,
		      struct volume_usage *usage);

/* lvol.c: gives the open members their maps, once the pool has been loaded. */
void lvols_attach_locked(struct packed *packed);

/* scrub.c */
void scrub_stop(struct packed *packed);

/* open.c */
struct packed *packed_allocate(struct volume *base, struct error *error);
void packed_free(struct packed *packed);
/* Reads the base, and starts writing unless @config is read-only. */
int packed_load(struct packed *packed, struct volume_config *config,
		struct error *error);
/* Undoes a load that has failed, so that it can be tried again. */
void packed_unload(struct packed *packed);
struct volume *packed_open(struct volume_config *config, struct error *error);
/* This starts no thread, so the caller must do the committer's work. */
struct volume *packed_open_unattended(struct volume_config *config,
				      struct error *error);

/* open_later.c */
bool packed_must_open_later(const struct volume_config *config);
struct volume *packed_open_later(struct volume_config *config,
				 struct error *error);
/* How long I/O waits for a pool on @base to be loaded. */
uint64_t packed_patience_ns(const struct volume *base);

#endif
