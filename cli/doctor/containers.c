/* SPDX-License-Identifier: Apache-2.0 */
/* The containers that quietus has admitted, and those that it failed to. */

#include "cli.h"
#include "doctor/checks.h"
#include "policy/mode.h"
#include "store/live.h"
#include "store/lookup.h"
#include "store/unwatched.h"

struct tally {
	struct checkup *checkup;
	struct record *record;
	unsigned watched;
};

static void add_dependent(struct checkup *checkup, const struct record *record)
{
	struct json *container = json_add(checkup->dependents, NULL, JSON_OBJECT);
	char full_name[512];
	struct text text = TEXT(full_name);

	add_container_name(&text, record);
	json_add_string(container, "id", record->run.id);
	json_add_string(container, "name", text.length ? full_name : NULL);
	json_add_string(container, "door", CHOICE_NAME(INTEGRATION_NAMES, record->integration));
	json_add_string(container, "state", CHOICE_NAME(STATE_NAMES, record->state));
}

static int check_run(const struct run *run, void *context)
{
	struct tally *tally = context;
	struct checkup *checkup = tally->checkup;
	const struct store *store = &checkup->host->store;
	/* Asked first: a run that ends meanwhile then has no record, and is not taken for unwatched. */
	bool watched = live_is_watched(store, run);
	int r = live_load(store, run, tally->record);
	char fix[ID_SIZE + 16], label[CONTAINER_LABEL_SIZE];

	if (r == -EPROTONOSUPPORT)
		add_finding(checkup, SEVERITY_WARNING, "upgrade quietus",
		            "%s was recorded by a newer release", run->id);
	else if (r < 0 && r != -ENOENT)
		add_finding(checkup, SEVERITY_PROBLEM, "quietus recover",
		            "the record of %s is unreadable: %s", run->id, strerror(-r));
	if (r < 0)
		return 0;
	add_dependent(checkup, tally->record);
	tally->watched += watched && tally->record->state != STATE_EXITED;
	container_label(tally->record, label);
	FORMAT(fix, "quietus why %s", run->id);
	if (tally->record->state == STATE_STUCK)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "%s is stuck", label);
	if (!watched && tally->record->state == STATE_EXITED)
		add_finding(checkup, SEVERITY_NOTE, "quietus recover",
		            "%s has exited, and its record has not been moved to the history", label);
	else if (!watched)
		add_finding(checkup, SEVERITY_PROBLEM, "quietus recover",
		            "%s is unwatched: its watcher has died", label);
	if (mode_is_degraded(&tally->record->settings))
		add_finding(checkup, SEVERITY_WARNING, "restart it once the config is valid",
		            "%s started while the config was broken, and is only observed", label);
	return 0;
}

static bool check_unwatched(const struct unwatched *container, void *context)
{
	if (container->alive)
		add_finding(context, SEVERITY_PROBLEM,
		            "find the cause in the system log, then restart the container",
		            "%s is unwatched: quietus failed when it started", container->id);
	return false;
}

void check_containers(struct checkup *checkup)
{
	cleanup_record struct record *record = record_new();
	struct tally tally = { checkup, record };
	int r = record ? live_each(&checkup->host->store, NULL, check_run, &tally) : -ENOMEM;

	if (r < 0 && r != -ENOENT)
		add_finding(checkup, SEVERITY_PROBLEM,
		            "correct the state directory, then run `quietus recover`",
		            "cannot list the containers: %s", strerror(-r));
	else
		add_finding(checkup, SEVERITY_OK, NULL, "%u watched", tally.watched);
	unwatched_each(&checkup->host->store, check_unwatched, checkup);
}
