/* SPDX-License-Identifier: Apache-2.0 */
/* What quietus stores: records, leases and events. All that parses must survive being stored again. */
#include <sys/mman.h>

#include "fuzz.h"
#include "gpu/registry/lease.h"
#include "report/report.h"
#include "run/events.h"

static char first[DOCUMENT_SIZE_MAX], second[DOCUMENT_SIZE_MAX];

static void tell(const struct record *record)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char buffer[REPORT_SIZE];
	const char *printed;
	struct json *json = NULL;
	struct text text;

	for (unsigned i = 0; i < record->step_count; i++) {
		text = TEXT(buffer);
		report_step(&text, record, record->steps[i].kind);
	}
	text = TEXT(buffer);
	report_advice(&text, record);
	printed = json_print(report_json(&arena, record), NULL);
	require(printed != NULL);
	require(json_parse(&arena, printed, strlen(printed), "why", &json, NULL) == 0);
	require(streq(json_string_or(json_get(json, "id"), ""), record->run.id));
}

static void try_record(char *data)
{
	static struct record record;
	struct text one = TEXT(first), two = TEXT(second);

	if (record_parse(data, &record) < 0)
		return;
	tell(&record);
	/* A signal to pid 0 or below would go to a whole group. */
	require(record.init.pid >= 0);
	require(record_print(&record, &one) == 0 && record_print(&record, &two) == 0);
	require(record_parse(second, &record) == 0);
	two = TEXT(second);
	require(record_print(&record, &two) == 0 && streq(first, second));
}

static void try_lease(char *data)
{
	static struct lease lease;
	struct text one = TEXT(first), two = TEXT(second);

	lease = (struct lease){};
	if (lease_parse(data, &lease) < 0)
		return;
	require(lease_print(&lease, &one) == 0 && lease_print(&lease, &two) == 0);
	lease = (struct lease){};
	require(lease_parse(second, &lease) == 0);
	two = TEXT(second);
	require(lease_print(&lease, &two) == 0 && streq(first, second));
}

static void try_events(const uint8_t *data, size_t size)
{
	static const struct store nowhere = { .run_path = "/nonexistent" };
	struct event_reader reader;
	struct event event;

	event_reader_open(&reader, &nowhere);
	reader.lines.fd = memfd_create("events", 0);
	require(pwrite(reader.lines.fd, data, size, 0) == (ssize_t)size);
	while (event_reader_next(&reader, &event))
		require(is_terminated(event.id) && is_terminated(event.kind) && is_terminated(event.message));
	event_reader_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	char *record = terminated(&arena, data, size), *lease = terminated(&arena, data, size);

	try_record(record);
	try_lease(lease);
	try_events(data, size);
	return 0;
}
