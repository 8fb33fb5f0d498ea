/* SPDX-License-Identifier: Apache-2.0 */
#include "plan.h"

#include <err.h>
#include <stdio.h>

#include "base/parse.h"

static const char usage[] =
	"plan FAULT NTH [lasting]  fails the Nth such call, or for 0 the first from a new place\n"
	"plan pause|resume         lets calls through, without losing count\n"
	"plan end                  the same, and prints the call that failed; exits with 1 if none did\n"
	"plan clock SECONDS        shifts the wall clock that quietus sees\n"
	"FAULT is one of " FAULT_NAMES "\n";

int main(int argc, char **argv)
{
	struct plan *plan = plan_map(O_CREAT);
	const char *verb = argc > 1 ? argv[1] : "";
	int fault = parse_choice(FAULT_NAMES, verb);

	if (!plan)
		err(2, PLAN_PATH);
	if (fault >= 0 && argc > 2 && parse_u64(argv[2], &plan->nth) == 0) {
		plan->fault = (enum fault)fault;
		plan->lasting = argc > 3;
		plan->calls = 0;
		plan->fired = plan->paused = false;
	} else if (streq(verb, "pause") || streq(verb, "resume")) {
		plan->paused = streq(verb, "pause");
	} else if (streq(verb, "end")) {
		plan->fault = FAULT_NONE;
		return !plan->fired || puts(plan->failed) < 0;
	} else if (streq(verb, "clock") && argc > 2) {
		plan->wall_clock_shift_s = strtoll(argv[2], NULL, 10);
	} else {
		fputs(usage, stderr);
		return 2;
	}
	return 0;
}
