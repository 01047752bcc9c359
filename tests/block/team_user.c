// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * team_user URI SILENCE_MS PATIENCE_MS: a team of four threads, which sleep as attach's
 * do. Each line of input gets one of output, which begins with an errno:
 *
 *   w MEMBER BLOCK LETTER, r MEMBER BLOCK, f MEMBER   and then the letter that was read
 *   z MEMBER   zeroes so much that the team sends a flush of its own
 *   l   starts or goes on with a verified load, until every member has done some more
 *   q   ends that load
 *   s   and then the size that the latest connection found
 */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"
#include "host/team.h"

#define MEMBERS 4
#define SLOTS 4
#define LENGTH 16384
#define ROUNDS 20
#define ZEROED (512ull * MIB)

/* Each slot of the load writes a block of its own, maybe flushes, and reads it. */
struct slot {
	struct member *member;
	unsigned int tag, step;
	char *data;
};

static struct member {
	unsigned int index;
	pthread_t thread;
	char *_Atomic line;
	atomic_uint rounds, busy_slots;
	struct slot slots[SLOTS];
	char buffers[SLOTS + 1][LENGTH];
} members[MEMBERS];

static struct team *team;
static uint64_t patience_ms;
static _Atomic uint64_t bytes;
static atomic_bool loading, ending, finished;

static void answer(int code, const char *text)
{
	printf("%d %s\n", code, text);
	fflush(stdout);
}

static bool is_all(const char *data, char letter)
{
	return *data == letter && !memcmp(data, data + 1, LENGTH - 1);
}

static void print_result(void *context, int result)
{
	struct member *member = context;
	char *data = member->buffers[SLOTS];

	CHECK(pthread_equal(member->thread, pthread_self()));
	answer(-result,
	       (char[]){ *data && is_all(data, *data) ? *data : '-', 0 });
}

static void obey(struct member *member, char *line)
{
	struct session_request request = {
		*line == 'w' ? SESSION_WRITE :
		*line == 'r' ? SESSION_READ :
		*line == 'z' ? SESSION_ZERO :
			       SESSION_FLUSH,
		.data = member->buffers[SLOTS],
		.done = print_result,
		.context = member,
	};
	char *end = line;

	if (*line == 'z') {
		request.offset = request.length = ZEROED;
	} else if (*line != 'f') {
		request.offset = strtoul(line + 3, &end, 10) * LENGTH;
		request.length = LENGTH;
	}
	memset(request.data, *line == 'w' ? end[1] : 0, LENGTH);
	free(line);
	team_submit(team, member->index, SLOTS, &request);
}

static void advance(void *context, int result)
{
	static const enum session_action actions[] = {
		SESSION_WRITE, SESSION_READ, SESSION_WRITE, SESSION_READ,
		SESSION_FLUSH
	};
	struct slot *slot = context;
	struct member *member = slot->member;
	enum session_action last = actions[slot->step % ARRAY_SIZE(actions)];
	struct session_request request = {
		actions[++slot->step % ARRAY_SIZE(actions)],
		.offset =
			(MEMBERS + member->index * SLOTS + slot->tag) * LENGTH,
		.data = slot->data,
		.done = advance,
		.context = slot,
	};

	CHECK(!result && pthread_equal(member->thread, pthread_self()));
	CHECK(last != SESSION_READ ||
	      is_all(slot->data, (slot->step - 2) % 127 + 1));
	member->rounds += last == SESSION_READ;
	if (!loading) {
		member->busy_slots--;
		return;
	}
	request.length = request.action == SESSION_FLUSH ? 0 : LENGTH;
	memset(slot->data,
	       request.action == SESSION_WRITE ? slot->step % 127 + 1 : 0,
	       LENGTH);
	team_submit(team, member->index, slot->tag, &request);
}

static void start_load(struct member *member)
{
	member->busy_slots = SLOTS;
	for (unsigned int i = 0; i < SLOTS; i++) {
		member->slots[i] =
			(struct slot){ member, i, 4, member->buffers[i] };
		advance(&member->slots[i], 0);
	}
}

static void turn(struct member *member)
{
	struct pollfd wanted[3];
	struct team_wait wait;
	uint64_t now = now_ns();

	team_awaits(team, member->index, &wait);
	wanted[0] = wait.news;
	wanted[1] = wait.io;
	wanted[2] = wait.admin;
	if (!wait.must_spin && wait.wake > now)
		poll(wanted, 3,
		     MIN((wait.wake - now) / NS_PER_MS + 1, INT32_MAX));
	team_poll(team, member->index, wait.must_spin, wanted[2].revents);
}

static void *run(void *argument)
{
	struct member *member = argument;

	member->thread = pthread_self();
	while (!(member->index ? finished : ending)) {
		char *line = atomic_exchange(&member->line, NULL);

		if (line)
			obey(member, line);
		if (loading && !member->busy_slots)
			start_load(member);
		turn(member);
	}
	finished = true;
	team_wake(team);
	return NULL;
}

static uint64_t deadline(void *context, uint64_t since)
{
	return since + patience_ms * NS_PER_MS;
}

static void report(void *context, enum session_event event,
		   const struct error *why)
{
	bytes = session_info(team_leader(team))->bytes;
	fprintf(stderr, "event %d: %s\n", event, why ? why->text : "");
}

static void prepare(void *context, unsigned int index,
		    struct slingstone_device *connection)
{
	CHECK(!slingstone_register(connection, members[index].buffers,
				   sizeof(members[index].buffers),
				   SLINGSTONE_HOST_MEMORY, 0));
}

static void leaving(void *context, unsigned int index)
{
	CHECK(pthread_equal(members[index].thread, pthread_self()));
}

static void set_load(bool wanted)
{
	loading = wanted;
	team_wake(team);
	for (unsigned int i = 0; i < team_size(team); i++) {
		unsigned int goal = members[i].rounds + ROUNDS;

		while (wanted ? members[i].rounds < goal :
				members[i].busy_slots)
			usleep(1000);
	}
	answer(0, "");
}

static void take_line(const char *line)
{
	char size[32];

	if (*line == 'l' || *line == 'q') {
		set_load(*line == 'l');
	} else if (*line == 's') {
		snprintf(size, sizeof(size), "%ju", (uintmax_t)bytes);
		answer(0, size);
	} else {
		members[line[2] - '0'].line = strdup(line);
		team_wake(team);
	}
}

int main(int argc, char **argv)
{
	const struct team_settings settings = { MEMBERS,       SLOTS + 1,
						atoi(argv[2]), 20,
						deadline,      report,
						prepare,       leaving };
	pthread_t threads[MEMBERS];
	struct error error;
	char line[32];

	patience_ms = atoi(argv[3]);
	team = team_open(argv[1], &settings, &error);
	CHECK(team);
	for (unsigned int i = 0; i < team_size(team); i++) {
		members[i].index = i;
		CHECK(!pthread_create(&threads[i], NULL, run, &members[i]));
	}
	while (fgets(line, sizeof(line), stdin))
		take_line(line);
	ending = true;
	team_wind_down(team);
	for (unsigned int i = 0; i < team_size(team); i++)
		pthread_join(threads[i], NULL);
	team_close(team);
	return 0;
}
