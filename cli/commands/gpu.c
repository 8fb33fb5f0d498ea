/* SPDX-License-Identifier: Apache-2.0 */
/* quietus gpu: lists the GPUs and their use, and disables, enables or releases them. */

#include <inttypes.h>

#include "cli.h"
#include "commands/gpu_list.h"
#include "commands/gpu_usage.h"
#include "gpu/registry/status.h"
#include "lifecycle/reconcile.h"
#include "member.h"
#include "output/terminal.h"
#include "store/events.h"

#define DEFAULT_SPAN_MS (30 * DAY_MS)

#define ACTION_NAMES "list|usage|disable|enable|release"
enum action {
	ACTION_LIST,
	ACTION_USAGE,
	ACTION_DISABLE,
	ACTION_ENABLE,
	ACTION_RELEASE
};

struct flags {
	bool json, force;
	const char *reason;
	char *since;
	uint64_t span_ms;
};

static int disable(struct gpu_snapshot *snapshot, unsigned place, const struct flags *flags,
                   struct error *error)
{
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	int r = gpu_disable(snapshot->context->store, gpu, flags->reason ?: "");
	char message[GPU_ID_SIZE + 64];

	if (r < 0)
		return store_fail(snapshot->context->store, STORE_LIB, r, error);
	FORMAT(message, "an operator disabled GPU %s", gpu->id);
	event_emit(snapshot->context->store, LOG_NOTICE, "", "", "gpu-disable", message);
	printf("GPU %s is disabled.%s\n", gpu->id,
	       snapshot->status[place].owners > 0 ? " Its owner keeps it until it ends." : "");
	return 0;
}

static int enable(struct gpu_snapshot *snapshot, unsigned place, struct error *error)
{
	const struct gpu *gpu = &snapshot->inventory.gpus[place];
	int r = gpu_enable(snapshot->context->store, snapshot->marks, gpu);
	char message[GPU_ID_SIZE + 64];

	if (r < 0)
		return store_fail(snapshot->context->store, STORE_LIB, r, error);
	if (r == 0 && snapshot->status[place].state == GPU_DISABLED)
		return fail(error, -EINVAL, "GPU %s cannot be enabled by itself: %s", gpu->id,
		            snapshot->status[place].reason);
	FORMAT(message, "an operator enabled GPU %s", gpu->id);
	if (r > 0)
		event_emit(snapshot->context->store, LOG_NOTICE, "", "", "gpu-enable", message);
	printf("GPU %s %s.\n", gpu->id, r > 0 ? "is enabled" : "was not disabled");
	return 0;
}

static int release(struct gpu_snapshot *snapshot, unsigned place, const struct flags *flags,
                   struct error *error)
{
	int r = gpu_revoke(snapshot, place, flags->force, error);

	if (r >= 0)
		printf("GPU %s %s.\n", snapshot->inventory.gpus[place].id,
		       r > 0 ? "is released" : "has no lease");
	return r;
}

static int change(struct gpu_snapshot *snapshot, enum action action, char **names, const struct flags *flags)
{
	struct gpu_set gpus = { 0 };
	struct error error;
	int status = EXIT_OK;

	/* A mistake in any name changes nothing. */
	for (; *names; names++) {
		int place = inventory_resolve(&snapshot->inventory, *names, GPU_VENDOR_NONE, &error);

		if (place < 0)
			return report_error(&error);
		gpus.has[place] = true;
	}
	gpu_set_foreach(i, &gpus) {
		int r = action == ACTION_DISABLE  ? disable(snapshot, i, flags, &error)
		        : action == ACTION_ENABLE ? enable(snapshot, i, &error)
		                                  : release(snapshot, i, flags, &error);

		if (r < 0)
			status = report_error(&error);
	}
	return status;
}

static int check_usage(enum action action, int operands, struct flags *flags)
{
	bool reads = action == ACTION_LIST || action == ACTION_USAGE;

	if (flags->json && !reads)
		return usage_error("--json is only for `gpu list` and `gpu usage`");
	if (flags->since && action != ACTION_USAGE)
		return usage_error("--since is only for `gpu usage`");
	if (flags->since && parse_duration(flags->since, &flags->span_ms) < 0)
		return usage_error("--since cannot be '%s': expected a duration such as 12h or 7d",
		                   flags->since);
	if (flags->force && action != ACTION_RELEASE)
		return usage_error("--force is only for `gpu release`");
	if (flags->reason && action != ACTION_DISABLE)
		return usage_error("--reason is only for `gpu disable`");
	if (flags->reason && strlen(flags->reason) >= DISABLED_REASON_SIZE)
		return usage_error("--reason takes up to %d bytes", DISABLED_REASON_SIZE - 1);
	if (reads && operands > 0)
		return usage_error("`gpu %s` takes no arguments", action == ACTION_LIST ? "list" : "usage");
	if (!reads && operands == 0)
		return usage_error("name a GPU by its id, UUID or index");
	return EXIT_OK;
}

static int usage(const struct host *host, const struct flags *flags)
{
	char since[32];

	FORMAT(since, "--since=%" PRIu64 "ms", flags->span_ms);
	if (host->store.rootless)
		reader_exec((char *[]){ "gpu", "usage", since, flags->json ? "--json" : NULL, NULL });
	return gpu_usage_print(&host->store, flags->span_ms, flags->json);
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "force", no_argument, NULL, 'f' },
		{ "reason", required_argument, NULL, 'r' },
		{ "since", required_argument, NULL, 's' },
		{},
	};
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct gpu_context context = reconcile_gpu_context(host);
	struct flags flags = { .span_ms = DEFAULT_SPAN_MS };
	struct error error;
	int action = ACTION_LIST, status;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		flags.json |= option == 'j';
		flags.force |= option == 'f';
		flags.reason = option == 'r' ? optarg : flags.reason;
		flags.since = option == 's' ? optarg : flags.since;
	}
	if (optind < argc)
		action = parse_choice(ACTION_NAMES, argv[optind++]);
	if (action < 0)
		return unknown_word("gpu command", argv[optind - 1], ACTION_NAMES);
	status = check_usage((enum action)action, argc - optind, &flags);
	if (status == EXIT_OK && action == ACTION_LIST && host->store.rootless)
		reader_exec((char *[]){ "gpu", "list", flags.json ? "--json" : NULL, NULL });
	if (status == EXIT_OK && action == ACTION_USAGE)
		return usage(host, &flags);
	status = status ?: action == ACTION_LIST ? EXIT_OK : require_root(host, "changing the GPU registry");
	if (status != EXIT_OK)
		return status;
	if (gpu_inspect(&context,
	                action == ACTION_LIST || action == ACTION_RELEASE ? GPU_DEPTH_HOLDERS
	                                                                  : GPU_DEPTH_NVML,
	                &snapshot, &error) < 0)
		return report_error(&error);
	if (action != ACTION_LIST)
		return change(snapshot, (enum action)action, argv + optind, &flags);
	return flags.json ? gpu_list_as_json(snapshot) : gpu_list_as_table(snapshot);
}

const struct command gpu_command = {
	.name = "gpu",
	.summary = "list the GPUs and who has used them, or disable, enable or release one",
	.help = "Usage: quietus gpu list [--json]\n"
		"       quietus gpu usage [--since=DURATION] [--json]\n"
		"       quietus gpu disable [--reason=TEXT] GPU...\n"
		"       quietus gpu enable GPU...\n"
		"       quietus gpu release [--force] GPU...\n"
		"\n"
		"A GPU is named by its id, its UUID or its index.\n"
		"\n"
		"  list      each GPU's state, its owner and why, and who is waiting\n"
		"  usage     GPU-hours by person\n"
		"  disable   grant it to nobody new, also after a reboot; its owner keeps it\n"
		"  enable    undo that, and forget a fatal Xid\n"
		"  release   drop its lease; refused while a process of the owner lives\n"
		"\n"
		"  --json            print JSON\n"
		"  --since=DURATION  how far back to count (default: 30d)\n"
		"  --reason=TEXT     shown in the list, and to whoever is refused\n"
		"  --force           release it although a process may still be using it\n",
	.run = run,
	.needs = HOST_NEEDS_NVML,
	.for_members = true,
};
