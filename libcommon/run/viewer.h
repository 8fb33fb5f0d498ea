/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Who may see a run's command lines, and the paths that its tasks wait on. Both can hold secrets. They are
 * for root, for the run's owner, and for whoever has root's power through Docker anyway.
 */

#include "run/record.h"

/* Zeroed, it is the owner of the state, who sees all. */
struct viewer {
	bool restricted; /* to the secrets of their own runs */
	bool only_own;   /* a name can mean only a run of theirs, as when they cancel one */
	uint64_t uid;
};

static inline bool viewer_can_name(const struct viewer *viewer, const struct person *owner)
{
	return !viewer->only_own || (owner->name[0] && owner->uid == viewer->uid);
}

/* `groups` are those that the kernel has for the user's process, the primary one included. */
struct viewer viewer_for(uid_t uid, const gid_t *groups, size_t count);

/* Whose runs are the viewer's own. Under sudo it is whoever logged in, as for a job. */
uint64_t viewer_person(const struct viewer *viewer);

/* Each takes out what the viewer may not see. The result must never be stored. */
void viewer_redact_record(const struct viewer *viewer, struct record *record);
void viewer_redact_tasks(const struct viewer *viewer, const struct record *record, struct survivors *tasks);
/* For a sentence that ends in a task's reason. */
void viewer_redact_message(const struct viewer *viewer, uint64_t owner_uid, char *message);
